"""The capacity plan: memory, layout and time, from an architecture and token counts alone."""
