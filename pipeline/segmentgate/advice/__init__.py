"""What to do next: a first config, a passing threshold, weak segments."""
