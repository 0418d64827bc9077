"""`init`: drafting a first config from a table."""
