"""Grouping rows and adding them up: which group-bys to run, and two ways to run them."""
