"""Which files, which format, which columns."""
