"""`discover`: finding weak segments that nobody declared."""
