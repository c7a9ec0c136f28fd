"""The report's opening sentences, on scores whose right reading is known."""

from itertools import combinations

import pandas as pd
import pytest

from nclib.evaluation import comparisons, results
from nclib.params import Style
from nclib.report import findings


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
    return findings.Scores(task, metrics, differences, Style(digits=1, **style))


@pytest.mark.parametrize(
    ("scores", "text"),
    [
        (
            scored({"tfidf": 0.5, "label_attention": 0.55, "notelm_4k": 0.4, "notecontrast_8k_span": 0.7}),
            "the best model is NoteContrast 8k (span), with a micro F1 of 70.0%. That is 15.0 points above "
            "the best baseline, Label attention (95% interval +13.0 to +19.0).",
        ),
        (
            scored({"notelm_4k": 0.7, "tfidf": 0.5}, names={"notelm_4k": "Ours, {large}"}),  # stored reversed
            "the best model is Ours, {large}, with a micro F1 of 70.0%. That is 20.0 points above the "
            "baseline, TF-IDF (95% interval +16.0 to +22.0).",
        ),
        (
            scored({"tfidf": 0.5, "notelm_4k": 0.3, "notecontrast_4k": 0.4}),
            "no model beats the baseline, TF-IDF, which has a micro F1 of 50.0%. The best other model, "
            "NoteContrast 4k, is 10.0 points below it (95% interval −12.0 to −6.0).",
        ),
        (
            scored({"tfidf": 0.5, "notelm_4k": 0.5}),
            "no model beats the baseline, TF-IDF, which has a micro F1 of 50.0%. The other model, NoteLM 4k, "
            "is level with it (95% interval −2.0 to +4.0, so it may be chance).",
        ),
        (
            scored({"tfidf": 0.5, "notelm_4k": 0.51}, on_dev={"tfidf": 0.6, "notelm_4k": 0.5}),
            "the best model is NoteLM 4k, with a micro F1 of 51.0%. That is 1.0 points above the baseline, "
            "TF-IDF (95% interval −1.0 to +5.0, so it may be chance). On dev, TF-IDF is best.",
        ),
        (
            scored({"tfidf": 0.2, "first_stage": 0.5}, "full"),  # a coder alone
            "the best model is Retriever, with a MAP of 50.0%. That is 30.0 points above the baseline, "
            "TF-IDF (95% interval +28.0 to +34.0).",
        ),
        (
            scored({"first_stage": 0.5, "notelm_4k": 0.4}, "full"),  # candidates from a file
            "no model beats the baseline, Retriever, which has a MAP of 50.0%. The other model, NoteLM 4k, "
            "is 10.0 points below it (95% interval −12.0 to −6.0).",
        ),
        (
            scored({"tfidf": 0.2, "first_stage": 0.5, "notelm_4k_mixed": 0.51}, "full"),
            "the best model is NoteLM 4k (blended with the retriever), with a MAP of 51.0%. That is 31.0 "
            "points above the baseline, TF-IDF (95% interval +29.0 to +35.0). It is 1.0 points above the "
            "retriever alone (95% interval −1.0 to +5.0, so it may be chance).",
        ),
        (
            scored({"first_stage": 0.5}, "full"),
            "the only model is Retriever, with a MAP of 50.0%. No baseline was run.",
        ),
        (scored({"tfidf": 0.5}), "the only model is TF-IDF, with a micro F1 of 50.0%. It is a baseline."),
    ],
)
def test_a_tasks_sentences_name_its_winner_and_margin(scores, text):
    assert scores.winner() == text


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
