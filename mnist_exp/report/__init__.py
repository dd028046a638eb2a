"""Pictures, tables and sentences made from the records."""
