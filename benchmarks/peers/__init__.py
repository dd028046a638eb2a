"""The scripts that mnist-exp is measured against. Each takes the path of a job.json."""
