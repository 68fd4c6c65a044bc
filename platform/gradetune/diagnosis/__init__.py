"""Proving a machine or a cluster before a study depends on it."""
