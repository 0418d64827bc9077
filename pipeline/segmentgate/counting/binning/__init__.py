"""Scores in bins, for tables with too many to count one by one."""
