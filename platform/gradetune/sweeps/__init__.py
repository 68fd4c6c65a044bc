"""Sweeps: models x data sets x variants x seeds, as studies that share one cluster and one budget."""
