"""Judge searches in seconds, against learning curves that were recorded once."""
