"""What earlier runs tell a run: choosing them, pooling them, and their trends."""
