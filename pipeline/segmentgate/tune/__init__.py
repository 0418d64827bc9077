"""`tune`: finding the thresholds at which the gate passes."""
