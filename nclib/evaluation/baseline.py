"""TF-IDF with logistic regression: the baseline that a neural model has to beat."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from nclib.data.tasks import Task
from nclib.evaluation import metrics, ridge
from nclib.evaluation.rankings import Ranking
from nclib.settings import Ridge
from nclib.system import parallel

INVERSE_PENALTIES = (1.0, 10.0, 100.0)
RIDGE = "ridge regression on word pieces"
LOGISTIC = "logistic regression on words"
LOGISTIC_UP_TO = 5_000_000  # training notes times labels
_THREADS = 4  # each holds a copy of the training notes' terms


def _one_label(terms: Mapping[str, Any], options: dict[str, Any], gold: np.ndarray) -> list[np.ndarray]:
    if gold.all() or not gold.any():
        return [np.full(terms[split].shape[0], float(gold[0])) for split in ("dev", "test")]
    model = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0, **options)
    model.fit(terms["train"], gold)
    return [model.predict_proba(terms[split])[:, 1] for split in ("dev", "test")]


def _terms(texts: Mapping[str, Sequence[str]], longest_term: int) -> dict[str, Any]:
    vectorizer = TfidfVectorizer(ngram_range=(1, longest_term), sublinear_tf=True, max_features=200_000)
    terms = {"train": vectorizer.fit_transform(texts["train"])}
    terms["train"].sort_indices()  # now, and not in place by several threads
    return terms | {split: vectorizer.transform(texts[split]) for split in ("dev", "test")}


def logistic_fits(terms: Mapping[str, Any], gold: np.ndarray, **options: Any) -> Iterator[dict]:
    """Yield dev's and test's probabilities, [notes, labels], under each penalty."""
    # liblinear's dual solver draws from one random stream for all threads, so it gets only one.
    threads = 1 if options.get("dual") else min(_THREADS, parallel.cores())
    for inverse_penalty in INVERSE_PENALTIES:
        with ThreadPoolExecutor(threads) as pool:
            columns = list(pool.map(partial(_one_label, terms, options | {"C": inverse_penalty}), gold.T))
        yield dict(zip(("dev", "test"), map(np.column_stack, zip(*columns, strict=True)), strict=True))


def tfidf_scores(
    texts: Mapping[str, Sequence[str]], train_gold: np.ndarray, dev_gold: np.ndarray
) -> dict[str, np.ndarray]:
    """Return probabilities [notes, labels] for dev and test. The terms and the penalty are chosen on dev.

    No seed changes the result, so one fit serves them all.
    """
    fits = (fit for longest in (1, 2) for fit in logistic_fits(_terms(texts, longest), train_gold))
    return best_on_dev(fits, dev_gold)


def best_on_dev(fits: Iterable[dict], gold: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fit with the best micro-F1 on dev."""
    return max(
        fits, key=lambda fit: metrics.micro_f1(gold, fit["dev"] >= metrics.best_threshold(gold, fit["dev"]))
    )


def open_set_scores(
    task: Task, texts: Callable[[str], Sequence[str]], token_ids: Mapping[str, Any], settings: Ridge
) -> tuple[dict[str, Ranking], str]:
    """Return dev's and test's best training codes, and the name of the method that had dev's best MAP.

    One ridge regression serves any number of labels. A logistic regression for each is tried too, if it is
    affordable: on single words, by the dual solver, which is the fast one where words outnumber notes.
    """
    depth = settings.candidates
    gold = task.positives
    found = [(ridge.held_out(ridge.features(token_ids, settings.terms), task, depth)[0], RIDGE)]
    seen = len(task.learnable)
    if seen * len(task.notes["train"]) <= LOGISTIC_UP_TO:
        words = {split: texts(split) for split in task.notes}
        train = gold["train"][:, :seen].toarray()
        for fit in logistic_fits(_terms(words, 1), train, dual=True, max_iter=20_000):
            found.append(
                ({split: Ranking.of_best(task.labels.index, fit[split], depth) for split in fit}, LOGISTIC)
            )
    return max(found, key=lambda each: each[0]["dev"].average_precisions(gold["dev"]).mean())
