"""Formats for a finished result, a file each."""
