"""Metrics, rankings, comparisons between models, and the TF-IDF baselines."""

BASELINES = TFIDF, LABEL_ATTENTION, RETRIEVER = "tfidf", "label_attention", "first_stage"  # in metrics.csv
