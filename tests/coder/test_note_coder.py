"""The finished coder, on MiniLM as it is downloaded: evidence means nothing under random weights."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import tiny_notes
from safetensors.torch import save_file
from scipy.special import logit
from sklearn.metrics import f1_score
from torch.nn.functional import normalize

from nclib import params
from nclib.cli import main
from nclib.coder import answers, review, span_vectors
from nclib.coder.calibration import Calibrator
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.name_groups import NameGroups
from nclib.coder.note_coder import Code, NoteCoder, Settings, Span
from nclib.coder.signals import COLUMNS, GROUPS, Signals
from nclib.data import labels
from nclib.errors import UserError
from nclib.models import backbones
from nclib.models.heads.reranker import Reranker
from nclib.system import spreadsheets

SEEN = "E11.9 I10 J18.9 R50.9 R05.9 K37 I48.91 D64.9 R31.9 E66.9 F32.A R51.9 Z83.3".split()  # noqa: SIM905
NOTE = (
    "Zoë 😀, seen at [**Hospital 12**] on Monday.\r\n\r\n   She takes pills for hypertension.\r\n"
    "The chest film showed pneumonia.\tHer son drove her home. A blood count found anemia."
)
WORDS = {"I10": "hypertension", "J18.9": "pneumonia", "D64.9": "anemia"}
ROUNDING = 1e-4  # of a score, which depends on the CPU and on what else is in the note's batch


@pytest.fixture(scope="module")
def coder():
    backbone = params.Backbone(name="sentence-transformers/all-MiniLM-L6-v2", attention="dense", layers=3)
    titles = {f"icd10cm:{code}": labels.describe(f"icd10cm:{code}") for code in SEEN}
    seen = pd.DataFrame({"description": titles, "training_notes": 5})
    whole = Catalogue.build(seen)
    index = Index.build(SpanMatcher(backbones.load(backbone)[0]), whole.only(whole.near_training()))
    torch.manual_seed(0)
    return NoteCoder(
        Signals(index), Calibrator(), Settings(threshold=0.5, candidates=50, demotes_denied=True)
    )


@pytest.fixture(scope="module")
def folder(coder, tmp_path_factory):
    """Saved, and then moved."""
    coder.save(first := tmp_path_factory.mktemp("first"))
    return shutil.move(first, tmp_path_factory.mktemp("moved") / "it's here")


def logits(coder, text):
    return {code.code: logit(code.score) for code in coder.code(text, top=2000)}


def nearly(codes):
    return [replace(code, score=pytest.approx(code.score, abs=ROUNDING)) for code in codes]


def without(text, spans):
    return "".join(" " if any(a <= place < b for a, b in spans) else c for place, c in enumerate(text))


def test_a_trained_coder_keeps_its_own_scores_unless_every_mention_is_asked_for(coder):
    note = "Known HTN, and no fever."
    assert "I10" not in {code.code for code in coder.code(note)}  # this calibrator weighs no signal
    [code] = (code for code in coder.code(note, all_mentions=True) if code.code in ("I10", "R50.9"))
    assert (code.code, note[slice(*code.evidence[0])], code.edition) == ("I10", "HTN", None)


def test_a_coder_of_icd9_is_told_of_an_abbreviation_through_the_mapping(coder):
    titles = {
        f"icd9cm:{code}": labels.describe(f"icd9cm:{code}") for code in ("401.9", "428.0", "496", "486")
    }
    whole = Catalogue.build(pd.DataFrame({"description": titles, "training_notes": 5}))
    signals = Signals(Index.build(coder.signals.index.matcher, whole.only(whole.counts > 0)))
    found = signals.shortlist(signals.index.reading("PMH: HTN, CHF, COPD. No PNA."))
    named = signals.catalogue.codes.index[found.codes[found.signals[:, COLUMNS.index("is_named")] > 0]]
    assert set(named) == {"icd9cm:401.9", "icd9cm:428.0", "icd9cm:496"}


def test_evidence_is_the_words_themselves_in_the_text_as_given(coder):
    found = {code.code: NOTE[slice(*code.evidence[0])] for code in coder.code(NOTE, top=3)}
    assert found == WORDS


@pytest.mark.parametrize("code", WORDS)
def test_deleting_a_codes_evidence_lowers_its_score_far_more_than_deleting_other_words(coder, code):
    [evidence] = [one.evidence for one in coder.code(NOTE, top=3) if one.code == code]
    others = [[(at := NOTE.index(word), at + len(word))] for word in ("pills", "chest film", "blood count")]
    drops = [
        logits(coder, NOTE)[code] - logits(coder, without(NOTE, own))[code] for own in [evidence, *others]
    ]
    assert drops[0] > 0.5 and drops[0] > 5 * max(np.abs(drops[1:]))


@pytest.mark.parametrize("rest", ["She has a cough. ", NOTE])
def test_no_history_of_diabetes_does_not_put_diabetes_at_the_top(coder, rest):
    def has_diabetes(text):
        return any(code.code.startswith("E11") for code in coder.code(text, top=4))

    assert has_diabetes(f"{rest} History of diabetes.") and not has_diabetes(
        f"{rest} No history of diabetes."
    )


def test_a_negation_does_not_cancel_a_mention_elsewhere(coder):
    [best] = coder.code(text := "On Monday there was no fever. On Friday she had a fever.", top=1)
    assert best.code == "R50.9" and best.evidence[0].start > text.index("Friday")


@pytest.mark.slow
def test_a_diagnosis_in_the_last_line_of_20000_tokens_is_found(coder):
    text = "The family visited in the afternoon and the room was tidied afterwards by the staff.\n" * 1200
    assert len(coder.signals.index.matcher.encoder.token_ids(text)) > 20_000
    [best] = coder.code(text + "Final diagnosis: appendicitis.", top=1)
    assert best.code == "K37" and best.evidence[0].start > len(text)


def test_the_threshold_cuts_the_same_ranking_that_top_does(coder):
    ranked = coder.code(NOTE, top=20)
    strict = replace(coder, settings=replace(coder.settings, threshold=ranked[1].score))
    assert strict.code(NOTE) == ranked[:2] and all(code.evidence for code in ranked)


def test_a_moved_coder_answers_as_the_original_and_holds_no_pickle(coder, folder):
    assert NoteCoder.load(str(folder)).code(NOTE, top=30) == coder.code(NOTE, top=30)
    assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".safetensors", ".parquet"}


def test_a_kept_reranker_is_saved_and_reads_to_the_end_of_the_note(coder, tmp_path):
    blend = {"first": 1.0, "reranker": 2.0, "bias": 0.5}
    settings = replace(coder.settings, reranker="notelm_4k", reranked=4, mix=blend)
    blended = replace(coder, settings=settings, reranker=Reranker(tiny_notes(96), "linear", slots=2).eval())
    blended.save(tmp_path)
    assert NoteCoder.load(tmp_path).code(NOTE, 6) == blended.code(NOTE, 6) != coder.code(NOTE, 6)
    model, names = blended.reranker, ["Fever", "Cough", "Rash"]
    model.linear.weight.data *= 100
    token_ids = list(range(60, 460))
    np.testing.assert_allclose(
        model.score_whole_note(token_ids[:20], names),
        model(model.encoder.frame(token_ids[:20]), names).detach(),
    )
    endings = [model.score_whole_note([60] * 390 + [word] * 60, names) for word in range(70, 80)]
    assert len(np.unique(endings, axis=0)) > 1


def test_bad_files_are_named_and_cost_the_others_nothing(coder, folder, tmp_path, capsys):
    files = {
        "b": NOTE.encode(),
        "empty": b" \r\n",
        "binary": b"\0\1\2",
        "a": NOTE.encode("utf-16"),
    }
    for name, content in files.items():
        (tmp_path / f"{name}.txt").write_bytes(content)
    paths = [str(tmp_path / f"{name}.txt") for name in ["gone", *files]]
    assert main(["code", str(folder), *paths, str(folder / "tokenizer"), "--top", "4", "--json"]) == 1
    printed = capsys.readouterr()
    first, second = map(json.loads, printed.out.splitlines())
    assert (first["id"], second["id"]) == ("b", "a") and first["codes"] == second["codes"]
    assert [(row["code"], row["score"], Span(**row["evidence"][0])) for row in first["codes"]] == [
        (code.code, code.score, code.evidence[0]) for code in coder.code(NOTE, 4)
    ]
    for words in (
        "gone.txt: No such",
        "empty.txt: the note has no words",
        "binary.txt is neither plain text",
        "4 of 6",
    ):
        assert words in printed.err


def test_a_pipe_gets_offsets_and_none_of_the_notes_words(folder, tmp_path, capsys):
    (tmp_path / "note.txt").write_text("Zq7canary pneumonia")
    assert main(["code", str(folder), str(tmp_path / "note.txt"), "--top", "60"]) == 0
    printed = capsys.readouterr().out
    assert "J18.9" in printed and "10-19" in printed and "canary" not in printed


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("coder.json", b'{"format": 5}', "upgrade"),
        ("coder.json", b"[]", "is no coder"),
        ("names.safetensors", b"cut", "damaged"),
        ("catalogue.parquet", b"cut", "damaged"),
    ],
)
def test_a_damaged_or_newer_coder_is_refused_by_name(folder, tmp_path, name, content, message):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        NoteCoder.load(tmp_path)


@pytest.mark.parametrize("top", [0, -1, 2001])
def test_top_past_its_limits_is_refused_before_anything_loads(top, capsys):
    assert main(["code", "nowhere", "note.txt", "--top", str(top)]) == 1
    assert "1 to 2,000" in capsys.readouterr().err


def test_highlighting_keeps_the_note_as_text_where_evidence_overlaps():
    codes = [Code("A", "s", '"><i>', 0.9, [Span(0, 9)]), Code("B", "s", "<script>", 0.8, [Span(4, 14)])]
    html = review.highlighted("<b>a b c d</b> e", codes)
    assert html.count("<mark") == 3 and "&lt;b&gt;a</mark>" in html
    assert not any(tag in html for tag in ("<i>", "<script>", "<b>a"))


@pytest.mark.parametrize(
    ("text", "given", "withheld"),
    [
        ("Problems\n* No known allergies\n* Anemia\n* Hypertension", "D64.9 I10", {}),
        ("Final diagnoses\r\nPneumonia\r\nAnemia\r\nObesity\r\nHematuria", "J18.9 D64.9 E66.9 R31.9", {}),
        (
            "Checklist\nPneumonia: no\nAnemia: yes\nFever: No",
            "D64.9",
            {"J18.9": "negated", "R50.9": "negated"},
        ),
        ("She has anemia. The film showed no\npneumonia.", "D64.9", {"J18.9": "negated"}),
        (
            "Has a cough.\n\nFamily History:\nObesity and anemia.",
            "R05.9",
            {"E66.9": "family", "D64.9": "family"},
        ),
        ("Treated for anemia. Call us if you get a fever.", "D64.9", {"R50.9": "hypothetical"}),
        ("<p>No cough</p><p>Anemia</p><p>No&nbsp;<b>fever</b></p>", "D64.9", {"R50.9": "negated"}),
    ],
)
def test_only_affirmed_items_reach_the_threshold_and_evidence_stays_in_its_item(coder, text, given, withheld):
    ranked = {code.code: code for code in coder.code(text, top=100)}
    assert {ranked[code].assertion for code in given.split()} == {"affirmed"}
    assert all(ranked[code].score > 0.5 for code in given.split())
    assert {code: ranked[code].assertion for code in withheld} == withheld
    assert all(ranked[code].score <= 0.2 for code in withheld)
    quoted = [text[start:end] for code in ranked.values() for start, end in code.evidence]
    assert not any("\n" in words or "<p>" in words for words in quoted) or "no\npneumonia" in text


def test_a_relatives_disease_earns_only_its_family_history_code(coder):
    ranked = {code.code: code for code in coder.code("Family history of diabetes mellitus.", top=100)}
    assert ranked["Z83.3"].assertion == ranked["E11.9"].assertion == "family"
    assert ranked["Z83.3"].score > 0.5 and ranked["E11.9"].score <= 0.2


def test_a_note_that_only_denies_has_no_affirmed_code(coder):
    assert not coder.code("No diabetes.")
    assert {code.assertion for code in coder.code("No diabetes.", top=10)} == {"negated"}


def test_a_list_of_notes_gives_what_each_gives_alone(coder):
    alone = [nearly(coder.code(NOTE, 3)), [], nearly(coder.code("Fever.", 3))]
    assert coder.code([NOTE, " ", "Fever."] * 7, 3) == alone * 7


def test_a_note_that_is_read_in_parts_gets_the_codes_of_the_whole(coder, monkeypatch):
    text = f"No fever. {NOTE}\nHer mother is obese. Headache. On Friday she had a fever, and pneumonia again."
    whole = coder.code(text, 20)
    monkeypatch.setattr(span_vectors, "MOST_SPANS", 16)
    assert coder.code(["Cough.", text], 20)[1] == nearly(whole)


def test_a_search_by_groups_gives_the_exact_searchs_best_codes(coder, monkeypatch, tmp_path):
    exact = coder.code(text := NOTE + " Fever, headache and a cough. Obesity. Hematuria was noted." * 2, 8)
    monkeypatch.setattr("nclib.coder.index.EXACT_UP_TO", 0)
    grouped = replace(coder, signals=Signals(replace(coder.signals.index)))
    assert len(grouped.signals.index.groups.centres) > 1 and grouped.code(text, 8) == nearly(exact)
    grouped.save(tmp_path)
    assert torch.equal(
        NoteCoder.load(tmp_path).signals.index.stored_groups, grouped.signals.index.groups.places
    )


def test_groups_find_nearly_every_names_best_span_and_never_a_better_one():
    generator = torch.Generator().manual_seed(0)
    topics = torch.randn(100, 64, generator=generator)
    names, spans = (
        normalize(topics.repeat(count, 1) + 0.6 * torch.randn(100 * count, 64, generator=generator))
        for count in (50, 6)
    )
    found, exact = NameGroups.of(names).best_cosines(spans, len(names)), (names @ spans.T).amax(1)
    assert (found <= exact + 1e-5).all() and (found >= exact - 1e-5).float().mean() > 0.95


def test_a_calibrator_from_before_the_signals_of_phrases_ignores_them(tmp_path):
    torch.manual_seed(0)
    weights = {name: torch.randn_like(each) for name, each in Calibrator().state_dict().items()}
    older = len(COLUMNS) - len(GROUPS["phrases"])
    cut = {n: weights[n][..., :older].clone() for n in ("centre", "factor", "hidden.weight", "direct.weight")}
    save_file(weights | cut, tmp_path / "mixer.safetensors")
    weights["factor"][older:] = 0
    (same := Calibrator()).load_state_dict(weights)
    signals = torch.randn(9, len(COLUMNS)).numpy()
    np.testing.assert_allclose(Calibrator.read(tmp_path).logits(signals), same.logits(signals), rtol=1e-5)


@pytest.mark.parametrize(("stored", "used"), [({"precision": "fp32"}, "fp32"), ({"format": 1}, "auto")])
def test_a_coder_runs_in_the_precision_of_its_calibration(folder, tmp_path, stored, used):
    record = json.loads((shutil.copytree(folder, tmp_path / "copy") / "coder.json").read_text())
    del record["precision"]
    (tmp_path / "copy" / "coder.json").write_text(json.dumps(record | stored))
    assert NoteCoder.load(tmp_path / "copy").signals.index.matcher.encoder.compute.precision == used


@pytest.mark.parametrize(
    ("text", "cause"), [("a " * 250_001, "500,000 characters"), ("{\\rtf1 Gout}", "RTF")], ids=["long", "rtf"]
)
def test_a_note_that_is_too_long_or_in_rtf_is_refused_by_name(coder, text, cause):
    with pytest.raises(UserError, match=cause):
        coder.code(text)


TABLE = pd.DataFrame(
    {"Note_ID": ["007", "=1+1", "c"], "text": ["No fever\nAnemia\nCough", NOTE, "The room."]}
)


@pytest.fixture
def loaded(coder, monkeypatch):
    monkeypatch.setattr(NoteCoder, "load", lambda *_: coder)


@pytest.mark.usefixtures("loaded")
@pytest.mark.parametrize(("given", "written"), [("csv", "parquet"), ("parquet", "tsv"), ("jsonl", "csv")])
def test_a_table_of_notes_gives_a_table_of_what_each_note_gives(coder, folder, tmp_path, given, written):
    table, out = tmp_path / f"notes.{given}", tmp_path / "new" / f"codes.{written}"
    if given == "jsonl":
        TABLE.to_json(table, orient="records", lines=True)
    else:
        getattr(TABLE, f"to_{given}")(table, index=False)
    assert main(["code", str(folder), str(table), "--out", str(out)]) == 0
    rows = (
        pd.read_parquet(out)
        if written == "parquet"
        else pd.read_csv(out, sep=None, engine="python", dtype={"id": str})
    )
    assert rows["id"].unique().tolist() == ["007", "=1+1" if written == "parquet" else "'=1+1", "c"]
    expected = [code for codes in coder.code(TABLE["text"]) for code in codes]
    found = [
        Code(
            row.code,
            row.system,
            row.description,
            pytest.approx(row.score),
            [Span(*each) for each in json.loads(row.evidence)],
            row.assertion,
        )
        for row in rows.dropna(subset="code").itertuples()
    ]
    assert found == expected and len(rows) == len(expected) + 1 > 4 and list(out.parent.iterdir()) == [out]


@pytest.mark.usefixtures("loaded")
def test_two_ids_that_differ_by_an_apostrophe_stay_apart_in_a_csv(folder, tmp_path):
    notes = pd.DataFrame({"id": ["=1+1", "'=1+1", "'quoted"], "text": NOTE})
    notes.to_parquet(table := tmp_path / "notes.parquet")
    assert main(["code", str(folder), str(table), "--top", "1", "--out", str(tmp_path / "codes.csv")]) == 0
    assert pd.read_csv(tmp_path / "codes.csv")["id"].tolist() == ["'=1+1", "''=1+1", "'quoted"]


@pytest.mark.usefixtures("loaded")
def test_a_killed_job_goes_on_and_ends_as_an_unbroken_one(folder, tmp_path, monkeypatch):
    TABLE.to_csv(table := tmp_path / "notes.csv", index=False)
    code, seen = NoteCoder._codes, []

    def run(name, *options):
        return main(["code", str(folder), str(table), "--out", str(tmp_path / name), *options])

    def interrupted_once(self, text, *more):
        seen.append(text)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return code(self, text, *more)

    monkeypatch.setattr("nclib.coder._NOTES_AT_ONCE", 1)
    assert run("unbroken.jsonl") == 0
    monkeypatch.setattr(NoteCoder, "_codes", interrupted_once)
    assert run("codes.jsonl") == 130 and not (tmp_path / "codes.jsonl").exists()
    journal = tmp_path / "codes.jsonl.unfinished"
    journal.write_bytes(journal.read_bytes()[:-9])
    shutil.copy(journal, tmp_path / "other.jsonl.unfinished")
    assert run("codes.jsonl") == 0 and seen[3:] == TABLE["text"][1:].tolist()
    assert (tmp_path / "codes.jsonl").read_text() == (tmp_path / "unbroken.jsonl").read_text()
    assert run("other.jsonl", "--top", "1") == 0 and seen[5:] == TABLE["text"].tolist()


@pytest.mark.usefixtures("loaded")
def test_a_second_job_on_one_file_is_refused_and_the_first_ends_intact(folder, tmp_path, monkeypatch, capsys):
    TABLE.to_csv(table := tmp_path / "notes.csv", index=False)
    arguments, code, second = ["code", str(folder), str(table), "--out"], NoteCoder._codes, []

    def with_a_second_job(self, *more):
        second.append(main([*arguments, str(tmp_path / "codes.csv")]))
        return code(self, *more)

    assert main([*arguments, str(tmp_path / "alone.csv")]) == 0
    monkeypatch.setattr(NoteCoder, "_codes", with_a_second_job)
    assert main([*arguments, str(tmp_path / "codes.csv")]) == 0 and set(second) == {1}
    assert "another command is writing" in capsys.readouterr().err
    assert (tmp_path / "codes.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()


@pytest.mark.usefixtures("loaded")
def test_a_journal_with_a_torn_line_in_its_middle_resumes(folder, tmp_path):
    TABLE.to_csv(table := tmp_path / "notes.csv", index=False)
    arguments = ["code", str(folder), str(table), "--out", str(out := tmp_path / "codes.jsonl")]
    assert main([*arguments[:3], str(tmp_path / "gone.txt"), *arguments[3:]]) == 1
    whole, journal = out.read_text(), tmp_path / "codes.jsonl.unfinished"
    first, *others = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(first[:40] + b"".join(others))
    assert main(arguments) == 0 and out.read_text() == whole and not journal.exists()


@pytest.mark.usefixtures("loaded")
@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "jsonl"])
def test_only_the_commands_own_table_is_replaced(folder, tmp_path, capsys, ending):
    def run(out):
        return main(["code", str(folder), str(notes), "--out", str(out)])

    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text(NOTE)
    ours = notes / f"codes.{ending}"
    assert [run(ours), run(ours)] == [0, 0]
    gold, theirs = pd.DataFrame({"id": ["a"], "codes": [["I10"]]}), tmp_path / f"gold.{ending}"
    if ending == "jsonl":
        gold.to_json(theirs, orient="records", lines=True)
    else:
        (gold.to_parquet if ending == "parquet" else gold.to_csv)(theirs)
    (tmp_path / f"new.{ending}.unfinished").write_text("my own draft")
    (notes / "b.txt").symlink_to(ours)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    refused = {theirs: "did not write", ours: "inputs", tmp_path / f"new.{ending}": "not this command's"}
    for out, cause in (refused | {folder / f"catalogue.{ending}": "model's own"}).items():
        assert run(out) == 1 and cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(("ending", "separator"), [("csv", ","), ("tsv", "\t")])
def test_no_text_of_an_answer_starts_a_formula(tmp_path, ending, separator):
    journal = answers.Journal(out := tmp_path / f"codes.{ending}", tmp_path, None)
    journal.keep("text", [Code("-1", "@system", "=1+1", -0.5, [], "affirmed")])
    journal.add("+id", "text")
    journal.finish(is_complete=True)
    expected = ["+id", "-1", "@system", "=1+1"]
    assert pd.read_csv(out, sep=separator).iloc[0, :5].tolist() == [*(f"'{each}" for each in expected), -0.5]
    assert spreadsheets.read(out, sep=separator).iloc[0, :4].tolist() == expected


@pytest.mark.usefixtures("loaded")
def test_notes_in_folders_or_of_one_name_get_ids_of_their_own(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("x/note.txt", "y/note.txt", "y/2020/b.HTML", "y/.hidden/c.txt", "y/scan.pdf"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Fever.")
    assert main(["code", str(folder), "x/note.txt", "y", "--json"]) == 0
    ids = [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()]
    assert ids == ["x/note.txt", "2020/b", "y/note.txt"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.txt"], "No such file"),
        (["n.csv", "--out", "n.csv"], "inputs"),
        (["n.csv", "--out", "c.xlsx"], "ends in"),
    ],
)
def test_a_mistaken_name_is_refused_before_the_coder_loads(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("n.csv")
    assert main(["code", "nowhere", *arguments]) == 1
    printed = capsys.readouterr().err
    assert cause in printed and "nowhere" not in printed


SITE = {  # a patient's split, note and gold codes
    "a": ("train", "Fever.", "R50.9"),
    "b": ("dev", "Anemia and a cough.", "D64.9"),
    "c": ("dev", "Hypertension. No fever.", "I10"),
    "d": ("test", "Pneumonia with a fever.", "J18.9 R50.9"),
    "e": ("test", "Obesity. Walks with a limp.", "E66.9 M10.9"),
}


@pytest.fixture
def site(tmp_path, monkeypatch, loaded):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(SITE, ["split", "text", "code"]).T.reset_index(names="patient_id")
    rows = rows.assign(encounter_id=rows["patient_id"], code=rows["code"].str.split(), system="icd10cm")
    (tmp_path / "site").mkdir()
    for name, table in {"notes": rows, "splits": rows, "codes": rows.explode("code")}.items():
        table.drop(columns=[] if name == "codes" else "code").to_csv(f"site/{name}.csv", index=False)
    return ["evaluate", "coder", "smoke", "--set", "data={format: tables, path: site}", "--json"]


def test_evaluate_takes_its_threshold_from_dev_and_scores_test_as_scikit_learn_does(
    coder, site, tmp_path, capsys
):
    def pairs(split, threshold):
        """Whether each candidate or gold code of a split's notes is gold, and whether it is given."""
        found, least = [], threshold - ROUNDING  # the best threshold is one of dev's own scores
        for text, gold in (row[1:] for row in SITE.values() if row[0] == split):
            scores = {code.code: code.score for code in coder.code(text, top=50)}
            found += [(c in gold.split(), scores.get(c, 0) >= least) for c in {*scores, *gold.split()}]
        return zip(*found, strict=True)

    assert main(site) == 0
    printed = json.loads(capsys.readouterr().out)
    best = max(f1_score(*pairs("dev", cut)) for cut in (0.2, 0.5, 0.7, 0.9))
    assert f1_score(*pairs("dev", printed["threshold"])) >= best > 0
    assert 0 < printed["micro_f1"] == pytest.approx(f1_score(*pairs("test", printed["threshold"])))
    assert (printed["r_at_300"], printed["map_unseen"]) == (0.75, 0)
    assert not list(tmp_path.rglob("*.parquet"))


def test_evaluate_refuses_another_code_system_by_name(site, capsys):
    with open("site/codes.csv", "a") as file:
        file.write("d,test,x,4019,d,icd9cm\n")
    assert main(site) == 1
    assert "answers in icd10cm, but this data has codes in icd9cm" in capsys.readouterr().err
    assert main([*site, "--set", "task.systems=icd10cm"]) == 0
