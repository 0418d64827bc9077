"""`init`: names propose a reading of a table, its values check it, and where two readings remain it asks."""
