"""Any function as a trainer."""
