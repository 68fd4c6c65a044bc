"""The DiffCL objective and the one training loop."""
