"""The `gradetune` command: parse arguments, call one function, print."""
