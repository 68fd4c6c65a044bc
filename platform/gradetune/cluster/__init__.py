"""Starting or joining Ray, and running the loop on its workers."""
