"""TF-IDF with logistic regression: the baseline that a neural model has to beat."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from nclib.data.tasks import Task
from nclib.evaluation import metrics, ridge
from nclib.evaluation.rankings import Ranking
from nclib.params import Retriever
from nclib.system import parallel

INVERSE_PENALTIES = (1.0, 10.0, 100.0)
RIDGE, LOGISTIC = "ridge regression on word pieces", "logistic regression on words"
LOGISTIC_UP_TO = 5_000_000  # training notes times labels
_THREADS = 4  # each holds a copy of the training notes' terms


def _one_label(terms: Mapping[str, Any], inverse_penalty: float, gold: np.ndarray) -> list[np.ndarray]:
    if gold.all() or not gold.any():
        return [np.full(terms[split].shape[0], float(gold[0])) for split in ("dev", "test")]
    model = LogisticRegression(C=inverse_penalty, class_weight="balanced", solver="liblinear", random_state=0)
    model.fit(terms["train"], gold)
    return [model.predict_proba(terms[split])[:, 1] for split in ("dev", "test")]


def tfidf_scores(
    texts: Mapping[str, Sequence[str]], train_gold: np.ndarray, dev_gold: np.ndarray
) -> dict[str, np.ndarray]:
    """Return probabilities [notes, labels] for dev and test. The terms and the penalty are chosen on dev.

    The solver draws nothing at random, so one fit serves every seed.
    """
    best_f1, best = -1.0, {}
    for longest_term in (1, 2):
        vectorizer = TfidfVectorizer(ngram_range=(1, longest_term), sublinear_tf=True, max_features=200_000)
        terms = {"train": vectorizer.fit_transform(texts["train"])}
        terms |= {split: vectorizer.transform(texts[split]) for split in ("dev", "test")}
        terms["train"].sort_indices()  # now, and not in place by several threads
        for inverse_penalty in INVERSE_PENALTIES:
            with ThreadPoolExecutor(min(_THREADS, parallel.cores())) as pool:
                columns = list(pool.map(partial(_one_label, terms, inverse_penalty), train_gold.T))
            dev, test = map(np.column_stack, zip(*columns, strict=True))
            f1 = metrics.micro_f1(dev_gold, dev >= metrics.best_threshold(dev_gold, dev))
            if f1 > best_f1:
                best_f1, best = f1, {"dev": dev, "test": test}
    return best


def open_set_scores(
    task: Task, texts: Callable[[str], Sequence[str]], token_ids: Mapping[str, Any], settings: Retriever
) -> tuple[dict[str, Ranking], str]:
    """Return dev's and test's best training codes, and the name of the method that had dev's better MAP.

    One ridge regression serves any number of labels. A logistic regression for each is tried too if it is
    affordable.
    """
    depth, gold = settings.candidates, task.positives
    found = {RIDGE: ridge.held_out(ridge.features(token_ids, settings.terms), task, depth)[0]}
    if (seen := len(task.learnable)) * len(task.notes["train"]) <= LOGISTIC_UP_TO:
        train, dev = (gold[split][:, :seen].toarray() for split in ("train", "dev"))
        scores = tfidf_scores({split: texts(split) for split in task.notes}, train, dev)
        found[LOGISTIC] = {
            split: Ranking.of_best(task.labels.index, scores[split], depth) for split in scores
        }
    best = max(found, key=lambda method: found[method]["dev"].average_precisions(gold["dev"]).mean())
    return found[best], best
