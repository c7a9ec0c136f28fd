"""Metrics, rankings, comparisons between models, and the TF-IDF baselines."""

# The baselines' names in metrics.csv.
TFIDF = "tfidf"
LABEL_ATTENTION = "label_attention"
RETRIEVER = "first_stage"
BASELINES = (TFIDF, LABEL_ATTENTION, RETRIEVER)
