"""The durable record of a sweep. The study and MLflow are views of it."""
