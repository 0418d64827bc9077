"""Output folders and history entries: their manifest, their files, and the migration of version 1."""
