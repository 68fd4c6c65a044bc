"""Answers, scales, readers and splits."""
