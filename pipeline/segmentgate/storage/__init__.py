"""Output folders and the history: writing them safely, and opening them again."""
