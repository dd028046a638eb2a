"""What users take away: the config, the model, the tables and the folder that holds them."""
