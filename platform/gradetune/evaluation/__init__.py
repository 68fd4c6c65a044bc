"""Metrics, slices and intervals."""
