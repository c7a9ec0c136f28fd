"""The report's opening sentences, on scores whose right reading is known."""

from itertools import combinations

import pandas as pd
import pytest

from nclib.evaluation import comparisons, results
from nclib.params import Style
from nclib.report import findings
from nclib.workbook.model import Model

SPAN = Model("notecontrast_8k", span=True)
BLEND = Model("notelm_4k", blended=True)


def record(name):
    base, _, variant = name.partition("@")
    return {SPAN.name: SPAN, BLEND.name: BLEND}.get(name, Model(base, variant=variant))


def scored(on_test, task="top50", on_dev=None, half_width=0.02, **style):
    """Each model has two seeds around its score. A pair is stored once, as the later minus the earlier."""
    metric, splits = findings.main_metric(task), {"test": on_test, "dev": on_dev or on_test}
    rows = [
        (task, model, seed, split, metric, value + seed / 100)
        for split, values in splits.items()
        for model, value in values.items()
        for seed in (-1, 1)
    ]
    rows += [(task, model, 1, "test", "macro_f1", 1 - value) for model, value in on_test.items()]
    gaps = []
    for against, model in combinations(on_test, 2):
        if "@" not in against:
            gap = on_test[model] - on_test[against]
            gaps.append((task, model, against, metric, gap, gap - half_width, gap + 2 * half_width))
    metrics, differences = pd.DataFrame(rows, columns=results.COLUMNS), pd.DataFrame(gaps)
    differences = differences.reindex(columns=range(7)).set_axis(comparisons.DIFFERENCES, axis=1)
    models = {name: record(name) for name in on_test}
    return findings.Scores(task, metrics, differences, Style(digits=1, **style), models)


CASES = {
    "two_baselines": scored({"tfidf": 0.5, "label_attention": 0.55, "notelm_4k": 0.4, SPAN.name: 0.7}),
    "renamed_and_stored_reversed": scored(
        {"notelm_4k": 0.7, "tfidf": 0.5}, names={"notelm_4k": "Ours, {large}"}
    ),
    "the_baseline_wins": scored({"tfidf": 0.5, "notelm_4k": 0.3, "notecontrast_4k": 0.4}),
    "level": scored({"tfidf": 0.5, "notelm_4k": 0.5}),
    "dev_disagrees": scored({"tfidf": 0.5, "notelm_4k": 0.51}, on_dev={"tfidf": 0.6, "notelm_4k": 0.5}),
    "a_coder_alone": scored({"tfidf": 0.2, "first_stage": 0.5}, "full"),
    "candidates_from_a_file": scored({"first_stage": 0.5, "notelm_4k": 0.4}, "full"),
    "a_blend": scored({"tfidf": 0.2, "first_stage": 0.5, BLEND.name: 0.51}, "full"),
    "no_baseline": scored({"first_stage": 0.5}, "full"),
    "only_a_baseline": scored({"tfidf": 0.5}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_tasks_sentences_name_its_winner_and_margin(case, snapshot):
    assert CASES[case].winner() == snapshot


def test_pretraining_is_measured_between_models_with_the_same_head_and_not_by_the_best_pair():
    values = {"notelm_4k": 0.5, "notecontrast_4k": 0.9, "notecontrast_8k_icd": 0.4, "notecontrast_8k_span": 1}
    assert list(scored(values).pretraining()) == [
        "On top50, NoteContrast 8k ICD is 10.0 points below NoteLM 4k (95% interval −12.0 to −6.0)."
    ]
    assert not list(scored({"tfidf": 0.1, "notelm_4k": 0.5, "notecontrast_8k_span": 0.9}).pretraining())


def test_few_variants_are_listed_and_many_are_counted():
    one = findings.of_variants([scored({"notelm_4k": 0.5, "notelm_4k@a": 0.6})])
    assert one == "On top50, NoteLM 4k @a is 10.0 points above NoteLM 4k (95% interval +8.0 to +14.0)."
    sweep = {f"notelm_4k@{name}": value for name, value in zip("abcd", (0.4, 0.5, 0.7, 0.6), strict=True)}
    many = findings.of_variants([scored({"notelm_4k": 0.5} | sweep)])
    assert "Of 4 comparisons" in many and "variant in 2 and the base in 1" in many and "@c is 20.0" in many
    assert "none has a paired interval" in findings.of_variants([scored({"tfidf": 0.1, "notelm_4k": 0.5})])
