"""From counts to values with intervals."""
