"""Tagger, prompt, network, NSSC and scale as one object that saves, loads and grades."""
