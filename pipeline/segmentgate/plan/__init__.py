"""The config, compiled once into plain data."""
