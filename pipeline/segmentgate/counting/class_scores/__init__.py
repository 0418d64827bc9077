"""A score for each class: where the scores lie, what they say of a row, and how each class is counted."""
