"""A new version that has learnt from more graded answers, with no new search."""
