"""The network: backbone, attention over packed rows, and the head."""
