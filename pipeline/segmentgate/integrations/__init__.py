"""Handing a result to a team's Great Expectations project, and to MLflow."""
