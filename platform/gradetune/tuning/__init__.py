"""Studies on Ray Tune and Optuna, and the one driver that runs a study or a sweep of them."""
