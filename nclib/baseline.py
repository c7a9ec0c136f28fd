"""TF-IDF with logistic regression: what a neural coder has to beat."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from nclib import metrics

INVERSE_PENALTIES = (1.0, 10.0, 100.0)


def tfidf_scores(
    texts: Mapping[str, Sequence[str]], train_gold: np.ndarray, dev_gold: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Probabilities [notes, labels] for dev and test. The terms and the penalty are chosen on dev."""
    best_f1, best = -1.0, {}
    for longest_term in (1, 2):
        vectorizer = TfidfVectorizer(ngram_range=(1, longest_term), sublinear_tf=True, max_features=200_000)
        train = vectorizer.fit_transform(texts["train"])
        held_out = {split: vectorizer.transform(texts[split]) for split in ("dev", "test")}
        for inverse_penalty in INVERSE_PENALTIES:
            regression = LogisticRegression(
                C=inverse_penalty, class_weight="balanced", solver="liblinear", random_state=seed
            )
            model = OneVsRestClassifier(regression).fit(train, train_gold)
            dev = model.predict_proba(held_out["dev"])
            f1 = metrics.micro_f1(dev_gold, dev >= metrics.best_threshold(dev_gold, dev))
            if f1 > best_f1:
                best_f1, best = f1, {"dev": dev, "test": model.predict_proba(held_out["test"])}
    return best
