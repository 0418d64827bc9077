"""Data checks: expectations on the rows themselves."""
