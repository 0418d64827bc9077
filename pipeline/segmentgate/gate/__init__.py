"""From checks to findings and a verdict."""
