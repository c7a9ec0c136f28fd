"""The retriever: reading, the catalogue, the search, the objective and the calibrator."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import brief_calibrator, gradients, run_in_process, schedule, tiny_notes
from findings import FINDINGS, findings, matching
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit

from nclib import params
from nclib.coder import calibration, corpus, reading
from nclib.coder.catalogue import Catalogue, as_name
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.retriever import Retriever
from nclib.coder.signals import COLUMNS, GROUPS, IS_NEGATED
from nclib.data import cohort
from nclib.data.labels import describe
from nclib.data.tasks import Task
from nclib.models.packing import pack
from nclib.params import profiles
from nclib.report import paper_tables, report_page
from nclib.train.loop import fit
from nclib.train.steps import Batch
from nclib.workbook import Workbook

ENCODER = tiny_notes()
TEXTS = st.lists(
    st.sampled_from([*"aB2é漢.;,😀", " ", "\r\n", "\t", "\xa0", "[**Name 1**]", "no ", "fever "]), max_size=40
).map("".join)


def seen(*labels):
    return pd.DataFrame({"description": list(map(describe, labels)), "training_notes": 2}, list(labels))


WHOLE = Catalogue.build(seen(*FINDINGS))
NEAR = WHOLE.only(WHOLE.near_training())


@pytest.mark.slow
@given(TEXTS)
def test_spans_point_into_the_raw_text(text):
    note = reading.read(text, ENCODER)
    for (start, end), (first, last) in zip(note.characters, note.word_range, strict=True):
        words = [word[0].lower() for word in reading.meaningful(cohort.clean(text[start:end]))]
        assert words == note.words[first:last]


def test_a_sentence_of_any_length_has_each_word_in_a_span_with_its_own_tokens():
    text = " ".join(f"word{chr(97 + number % 26)}" for number in range(300))
    note = reading.read(text, ENCODER)
    assert set(note.word_range[:, 0]) == set(range(300)) and len(note.passages) > 10
    for passage, (low, high), (start, end) in zip(note.passage, note.tokens, note.characters, strict=True):
        assert note.passages[passage].ids[low:high].tolist() == ENCODER.token_ids(text[start:end])


def test_the_catalogue_has_every_code_and_begins_with_the_training_ones():
    assert len(WHOLE) > 95_000 and list(WHOLE.codes.index[:3]) == list(NEAR.codes.index[:3]) == list(FINDINGS)
    assert "high blood pressure" in WHOLE.codes.loc["icd10cm:I10", "names"]
    assert {"icd10cm:R31.0", "icd10cm:R50.2"} < set(NEAR.codes.index) and len(NEAR) < 20
    assert (NEAR.form_rates == WHOLE.codes.loc[NEAR.codes.index, "form_rate"]).all()
    assert as_name("Esophagitis, unspecified with bleeding") == "esophagitis with bleeding"
    assert as_name("Respiratory failure, unspecified whether with hypoxia") == "respiratory failure"
    assert as_name("Asthma, unspecified type, not elsewhere classified") == "asthma"


def test_packed_spans_equal_the_mean_of_their_tokens_in_a_passage_read_alone():
    model, note = (
        SpanMatcher(ENCODER),
        reading.read("Fever for two days. Pain in the left knee. Rash", ENCODER),
    )
    model.encoder.compute = params.Compute(token_budget=20)
    with torch.no_grad():
        states = [model.eval().encoder(pack([passage])) for passage in note.passages]
    plain = [states[at][low:high].mean(0) for at, (low, high) in zip(note.passage, note.tokens, strict=True)]
    torch.testing.assert_close(
        model.embed(reading.spans([note])), F.normalize(torch.stack(plain)), atol=1e-5, rtol=0
    )


def test_the_search_in_blocks_equals_every_name_against_every_span(monkeypatch):
    monkeypatch.setattr("nclib.coder.index._COSINES_AT_ONCE", 20)
    monkeypatch.setattr("nclib.coder.index._SPANS_AT_ONCE", 4)
    index = Index.build(SpanMatcher(ENCODER), NEAR)
    note = reading.read("Gross hematuria, and a drug fever since May.", ENCODER)
    spans = index.matcher.embed(reading.spans([note]))
    every = (index.vectors @ spans.T).numpy()
    logits = index.logits(np.array([every[NEAR.names_of(code)].max() for code in range(len(NEAR))]))
    assert index.search(spans, 6).codes.tolist() == np.argsort(-logits, kind="stable")[:6].tolist()
    assert len(index.search(spans, 999).codes) == len(NEAR)


def test_a_batch_in_chunks_has_the_gradients_of_the_whole_and_a_wordless_note_does_no_harm():
    batch = Batch(list(range(7)), seed=0)
    whole, chunked = (matching(NEAR, budget=budget, extra=["..."]) for budget in (10_000, 30))
    assert len(whole.prepare(batch)[2]) == 1 < len(chunked.prepare(batch)[2])
    torch.testing.assert_close(gradients(chunked, batch), gradients(whole, batch), atol=1e-4, rtol=1e-3)


def test_a_gold_code_is_never_mined_as_wrong():
    mined = matching(NEAR).mined
    for gold, wrong in zip(mined.gold, mined.wrong, strict=True):
        assert len(wrong) and not set(gold[:, 0]) & set(wrong[:, 0])


@pytest.mark.slow
def test_training_finds_codes_by_words_that_are_not_their_names():
    objective = matching(NEAR, 24)
    texts, gold = findings(40)
    notes = {"dev": pd.DataFrame({"note_id": range(16), "patient_id": range(16)})}
    task = Task("full", seen(*FINDINGS), notes, {"dev": csr_array(gold[24:])})

    def dev_map():
        retriever = Retriever(Index.build(objective.model, NEAR), task, params.Retriever(), seed=0)
        uncalibrated = retriever.rank(retriever.shortlists(texts[24:]), calibration.Calibrator())
        return uncalibrated.average_precisions(task.positives["dev"]).mean()

    before = dev_map()
    fit(objective, schedule(60, 6), seed=0)
    assert before < 0.9 and dev_map() > 0.97


def noisy_signals(notes=60, depth=100):
    """A code is right with a probability that only `in_span` tells."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(notes, depth, len(COLUMNS))).astype(np.float32)
    chances = expit(2 * signals[..., COLUMNS.index("in_span")] - 2)
    return signals, rng.random(chances.shape) < chances, chances


def test_the_calibrator_is_calibrated_though_it_skips_easy_codes_and_ignores_what_it_is_told_to():
    signals, hits, chances = noisy_signals()
    said = expit(calibration.fit(signals, hits, seed=0).logits(signals))
    assert said.mean() == pytest.approx(hits.mean(), abs=0.02) and np.abs(said - chances).mean() < 0.1
    blind = calibration.fit(signals, hits, seed=0, without=GROUPS["overlap"])
    assert np.abs(expit(blind.logits(signals)) - chances).mean() > 0.15


@pytest.mark.slow
def test_no_dev_note_is_scored_by_a_calibrator_that_saw_its_codes():
    signals, hits, _ = noisy_signals(notes=8)
    folds, flipped = np.arange(8) % 2, hits.copy()
    flipped[0] = ~flipped[0]
    ours, theirs = (calibration.held_out_logits(signals, each, folds, seed=0) for each in (hits, flipped))
    assert [np.array_equal(a, b) for a, b in zip(ours, theirs, strict=True)] == (folds == 0).tolist()


def test_negated_codes_keep_their_order_behind_the_first_few():
    logits, signals = np.arange(12, 0, -1, np.float32) - 6, np.zeros((12, len(COLUMNS)))
    signals[:2, IS_NEGATED] = 1
    demoted = calibration.demoted(logits, signals)
    assert (demoted[2:] == logits[2:]).all() and demoted[6] > demoted[0] > demoted[1]
    assert expit(demoted[0]) <= 0.2


@pytest.mark.slow
@brief_calibrator()
def test_an_untrained_span_matcher_ranks_too_and_an_ablation_differs_only_by_what_it_changes(tmp_path):
    ablations = "ablations={same: {steps: 0}, trained: {steps: 2, learning_rate: 0.01}}"
    settings = "tasks=full", "matching.start=backbone", "matching.steps=0", ablations
    book = run_in_process("smoke", tmp_path, *settings, until="06")
    rows = paper_tables.ablation(book)
    np.testing.assert_allclose(rows.loc["matching.steps: 0"], rows.loc["none"], atol=1e-6)
    assert abs(rows["map"].iloc[-1] - rows.loc["none", "map"]) > 1e-4
    assert book.matcher.history.empty and "full/matcher" in report_page.write(book).read_text()


@pytest.mark.slow
@brief_calibrator()
def test_the_coder_alone_trains_only_the_matcher_and_ends_with_tables_and_a_coder(tmp_path):
    settings = "tasks=full", "seeds=7", "rerank.models=[]", "matching.start=backbone", "silver.enabled=true"
    book = run_in_process("smoke", tmp_path, *settings, "data.patients=60", "matching.steps=0")
    assert [stage.name for stage in book.stages() if stage.trains] == ["full/matcher"] and book.coder.done
    assert [stage.model.name for stage in book.scorers("full")] == ["tfidf", "first_stage"]
    assert all(need in book.stages() for stage in book.stages() for need in stage.needs)
    assert "coder alone" in report_page.write(book).read_text()
    assert "re-rank" not in (book.results.folder / "table.md").read_text()


@pytest.mark.parametrize(
    "setting", ["matching.start=notelm_4k", "ablations={late: {start: notelm_4k}}", "tasks=[top50, full]"]
)
def test_a_run_with_no_reranker_still_pretrains_if_anything_reads_that(setting, tmp_path):
    settings = ["tasks=full", "rerank.models=[]", "matching.start=backbone", setting]
    book = Workbook(profiles.load("smoke", settings, tmp_path))
    assert book.notelm_4k in book.stages()


@pytest.mark.parametrize("workers", [0, 2])
def test_notes_in_batches_get_the_vectors_that_each_gets_alone(monkeypatch, workers):
    monkeypatch.setattr("nclib.coder.span_vectors.MOST_SPANS", 40)
    index = Index.build(SpanMatcher(tiny_notes()), NEAR)
    index.matcher.encoder.compute = params.Compute(token_budget=100, workers=workers)
    texts = [
        f"Fever on day {n}. " + "Pain in the left knee today. " * (n % 9) if n % 7 else "" for n in range(35)
    ]
    found = list(corpus.each(index, texts, lambda number, spans: (number, spans.joined())))
    assert [each and each[0] for each in found] == [n if text else None for n, text in enumerate(texts)]
    for number, vectors in filter(None, found):
        alone = index.matcher.embed(reading.spans([index.reading(texts[number])]))
        torch.testing.assert_close(vectors, alone, atol=1e-5, rtol=0)
