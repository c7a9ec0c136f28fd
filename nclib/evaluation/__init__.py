"""Metrics, rankings, comparisons between models, and the TF-IDF baselines."""
