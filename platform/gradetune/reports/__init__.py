"""Pages that a person decides by. Each is one HTML file that works offline."""
