"""Scores by model, class and segment: each by itself, or in bins where they are too many."""
