"""The one typed configuration, and how files and KEY=VALUE pairs become it."""
