"""Where legs run: in local processes, or on a Dask cluster."""
