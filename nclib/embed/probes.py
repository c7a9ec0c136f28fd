"""What frozen vectors are good for: a linear probe on notes, and the hierarchy among the codes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from nclib.code_systems import ICD10CM, CodeSystem
from nclib.evaluation import baseline, metrics

NEIGHBOURS = 5
PROBED = ("micro_f1", "macro_f1", "micro_auc", "map")
_CODES_AT_ONCE = 1024


def linear_probe(vectors: Mapping[str, np.ndarray], gold: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return dev's and test's probabilities from a logistic regression for each label on frozen vectors."""
    scaler = StandardScaler().fit(vectors["train"])
    # At length about 1, as TF-IDF's rows are, the same penalties suit both.
    features = {split: scaler.transform(rows) / np.sqrt(rows.shape[1]) for split, rows in vectors.items()}
    return baseline.best_on_dev(baseline.logistic_fits(features, gold["train"]), gold["dev"])


def measure(scores: Mapping[str, np.ndarray], gold: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Return test's metrics, at the threshold that dev chooses."""
    values = metrics.evaluate(
        gold["test"], scores["test"], metrics.best_threshold(gold["dev"], scores["dev"])
    )
    return {name: values[name] for name in PROBED}


def hierarchy(
    codes: Sequence[str], vectors: np.ndarray | None, system: CodeSystem = ICD10CM
) -> dict[str, float]:
    """Return the fraction of a code's nearest codes that are in its chapter, and in its block.

    Codes of its own category are no candidates, since they would be too easy. With no
    vectors, return what a random choice among the same candidates would get.
    """
    levels = {"chapter": map(system.chapter, codes), "block": map(system.block, codes)}
    groups = {level: pd.factorize(np.array(list(names)))[0] for level, names in levels.items()}
    categories = pd.factorize(np.array(list(map(system.category, codes))))[0]
    fractions: dict[str, list] = {level: [] for level in groups}
    for start in range(0, len(codes), _CODES_AT_ONCE):
        rows = slice(start, start + _CODES_AT_ONCE)
        chosen = categories[rows, None] != categories  # [rows, codes]
        if vectors is not None:
            nearest = np.argsort(np.where(chosen, -vectors[rows] @ vectors.T, np.inf), axis=1)[:, :NEIGHBOURS]
            is_near = np.zeros_like(chosen)
            np.put_along_axis(is_near, nearest, True, axis=1)
            chosen &= is_near
        for level, group in groups.items():
            fractions[level].extend(
                (chosen & (group[rows, None] == group)).sum(1) / np.maximum(1, chosen.sum(1))
            )
    return {f"same_{level}": float(np.mean(each)) for level, each in fractions.items()}
