"""Making MLflow match the store, and reading it back."""
