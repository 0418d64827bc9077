"""A score for each class: where the scores lie, and what they say of a row."""
