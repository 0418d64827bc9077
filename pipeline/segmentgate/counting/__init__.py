"""Additive counts of prepared rows."""
