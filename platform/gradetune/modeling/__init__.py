"""What members are built from: prompts, networks, frozen encoders and linear models."""
