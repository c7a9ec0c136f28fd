"""A run's folder: each stage's result, when it counts as done, and how a replaced one is kept."""
