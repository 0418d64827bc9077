"""`segmentgate sample`: which rows to label next."""
