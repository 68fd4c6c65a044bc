"""The gate that a version must pass to become the champion, its decisions, and rollback."""
