"""What a metric would be if a score still means what it meant in a baseline that had labels."""
