"""Reviewing a sheet of answers in rounds, until an audit proves the grades that no person gave."""
