"""Judging a run beside earlier nights: their pools, their findings and their volumes."""
