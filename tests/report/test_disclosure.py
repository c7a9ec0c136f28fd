"""What a run on closed data passes on, searched byte by byte. The hospital is simulated."""

import base64
import json
import re
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from conftest import brief_calibrator, run_cells, run_in_process
from drawn_spaces import without_umap
from prose import without_numbers
from scipy.special import expit
from sklearn.metrics import f1_score

from nclib import NoteContrast, icd, params
from nclib.cli import main
from nclib.coder import blending, naming
from nclib.coder.calibration import NEGATED_CEILING
from nclib.coder.note_coder import NoteCoder
from nclib.data import cohort
from nclib.embed import export
from nclib.explorer import page
from nclib.params import profiles
from nclib.report import disclosure, error_tables, paper_figures, report_page, shown_codes
from nclib.workbook import Workbook, run_json

pytestmark = pytest.mark.slow

COMMON = {"I10": "hypertension", "J18.9": "pneumonia", "D64.9": "anemia", "R50.9": "fever"}
NAME, NUMBER = "zq7quillfeather", "90417733"
RARE = {"E75.21": "Fabry", "Q99.97": "Zq7blight"}  # of one patient. Only the data's titles have the second.
OF_TEN, OF_ELEVEN = "K40.90", "R31.9"
IN_EVERY_SPLIT = "M10.9"  # of three patients in each, so that the results' model scores better than the coder
OF_FOUR, OF_FIVE = "zq7four pressure", "zq7five pressure"  # phrases, by their patients
SECRETS = [NAME, NUMBER, *RARE, *RARE.values(), OF_TEN, IN_EVERY_SPLIT, OF_FOUR, "patient-"]
SPLITS = ["train"] * 24 + ["dev"] * 8 + ["test"] * 8
PASSED_ON = ["report.html", "explorer", "embeddings", "probes", "errors", "coder", "export"]
CODER_ALONE = ["tasks=full", "matching.start=backbone", "rerank.models=[]"]


def visits(patient, rare):
    """Yield each visit's findings, as pairs of a code and the words that earn it."""
    for visit in range(14 if patient == 0 else 2):
        found = [list(COMMON.items())[(patient + visit + step) % 4] for step in (0, 1)]
        if patient == 0:  # the number is no word of a phrase's key, so this key is everyone's "hypertension"
            found = [("I10", f"hypertension {NUMBER}"), ("J18.9", f"{NAME} pneumonia")]
            found += [(code, f"{NAME} {NUMBER}") for code in rare]
        if patient in (12, 13, 14, 24, 25, 26, 32, 33, 34):
            found.append((IN_EVERY_SPLIT, "gout"))
        others = [(10, OF_TEN, "hernia"), (11, OF_ELEVEN, "hematuria")]
        others += [(4, "I10", OF_FOUR), (5, "I10", OF_FIVE)]
        yield found + [(code, words) for count, code, words in others if 0 < patient <= count]


def hospital(folder, rare=RARE):
    """Write the tables, and return the settings of a run on them."""
    notes, codes = [], []
    for patient in range(len(SPLITS)):
        for visit, found in enumerate(visits(patient, rare)):
            ids = {"patient_id": f"patient-{patient:02}", "encounter_id": f"visit-{patient:02}-{visit:02}"}
            sentences = [f"{words}." for _, words in found]
            if patient:
                absent = [words for code, words in COMMON.items() if code not in dict(found)]
                sentences += [f"No {absent[0]}.", f"Seen in room {patient}{visit}."]
            notes.append(ids | {"text": "\n".join(sentences)})
            about = {"system": "icd10cm", "date": f"{2000 + visit}-01-02"}
            codes += [ids | about | {"code": code, "phrase": words} for code, words in found]
    folder.mkdir()
    pd.DataFrame(notes).to_csv(folder / "notes.csv", index=False)
    pd.DataFrame(codes).drop(columns="phrase").to_csv(folder / "codes.csv", index=False)
    pd.DataFrame(codes)[["encounter_id", "code", "phrase"]].to_csv(folder / "why.csv", index=False)
    patients = [f"patient-{patient:02}" for patient in range(len(SPLITS))]
    pd.DataFrame({"patient_id": patients, "split": SPLITS}).to_csv(folder / "splits.csv", index=False)
    (folder / "names.csv").write_text("code,title\nQ99.97,Zq7blight\nI10,Raised pressure\n")
    data = f"data={{format: tables, path: {folder}, open: false, files: {{evidence: why, titles: names}}}}"
    quick = ["seeds=7", "tasks=full", "label_attention.tasks=[]", "style.formats=png,svg", "style.dpi=50"]
    return [data, *quick, "matching.notes=null"]


def lifting_blend(*_):
    """A blend that would lift every code over any threshold. The re-ranker's part is too small to show."""
    return blending.Blend(first=1, reranker=1e-7, bias=12), {"dev_map_gain": 1, "standard_error": 0}


def run(out, *settings):
    with brief_calibrator(), patch.object(blending, "fit", lifting_blend):
        return run_in_process("smoke", out, *settings)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    book = run(folder / "out", *hospital(folder / "source"))
    report_page.write(book, page.of_run(book))
    export.write(book.notecontrast_8k.folder, folder / "out" / "export")
    return book


def copied(book, out, *settings):
    path = shutil.copytree(book.params.out, out) / "params.yaml"
    profiles.save(profiles.load(path, settings), path)
    return Workbook.open(path)


def contents(path):
    """Return a file's bytes in lower case, with all that is compressed or encoded in it."""
    parts = [raw := path.read_bytes()]
    if path.suffix == ".parquet":
        parts.append(str(pq.read_table(path).to_pydict()).encode())
    parts += map(base64.b64decode, re.findall(rb"base64,([A-Za-z0-9+/=]+)", raw))
    return b"\n".join(parts).lower()


def found_in(*paths):
    """Return each secret that stands in these files or folders, with a file that has it."""
    files = [file for path in paths for file in [path, *path.rglob("*")] if file.is_file()]
    assert files
    texts = {file: contents(file) for file in files}
    return {each: file.name for each in SECRETS for file in files if each.lower().encode() in texts[file]}


def on_the_page(path):
    return json.loads(path.read_text().partition('id="explorer-data">')[2].partition("</script>")[0])["codes"]


def notes_of(book, split):
    notes = cohort.read(book.data.folder, "notes").merge(cohort.read(book.data.folder, "splits"))
    notes = notes[notes["split"] == split].set_index("note_id")
    return notes.assign(text=cohort.texts(book.data.folder, notes.index, lines=True))


@pytest.mark.parametrize("name", PASSED_ON)
def test_nothing_that_is_passed_on_has_a_rare_word_a_rare_code_or_an_id(book, name):
    assert found_in(book.params.out / name) == {}


def test_the_search_finds_them_all_in_what_stays_on_the_premises(book):
    assert set(found_in(book.matcher.folder, book.data.folder / ".cache")) == set(SECRETS)


def test_what_just_enough_patients_have_is_kept(book):
    for name in ("report.html", "explorer/explorer.html"):
        assert sorted(on_the_page(book.params.out / name)) == sorted([*COMMON, OF_ELEVEN])
    catalogue = NoteCoder.load(book.coder.folder).signals.catalogue
    seen = catalogue.codes.query("training_notes > 0")
    assert set(seen.index) == {f"icd10cm:{code}" for code in [*COMMON, OF_ELEVEN]}
    assert seen.loc["icd10cm:I10", "description"] == "Raised pressure"
    assert OF_FIVE in seen.loc["icd10cm:I10", "names"] and set(catalogue.phrases["source"]) == {-1}


def test_the_report_has_no_row_for_a_chapter_that_few_patients_have(book, tmp_path):
    opened, chapter = copied(book, tmp_path / "out", "data.open=true"), icd.CHAPTERS["XIII"]  # of gout
    closed = (book.params.out / "report.html").read_text()
    assert "_by_chapter" in " ".join(paper_figures.saved_tables(book)) and f">{chapter}<" not in closed
    assert f">{chapter}<" in report_page.write(opened).read_text()


def test_a_blend_that_an_earlier_release_made_is_made_again_and_trains_nothing(book, tmp_path):
    again = copied(book, tmp_path / "out")
    [blend] = again.of_kind("blend")
    (blend.folder / "manifest.json").write_text(json.dumps(blend.manifest | {"params": {}}))
    left = [stage for stage in again.stages() if not stage.done]
    assert {blend, again.results, again.coder} <= set(left) and not any(stage.trains for stage in left)


def test_a_patients_rare_codes_change_no_byte_of_the_catalogue(book, tmp_path):
    other = run(tmp_path / "out", *hospital(tmp_path / "source", rare=()), *CODER_ALONE)
    for name in ("catalogue.parquet", "phrases.parquet"):
        assert (other.coder.folder / name).read_bytes() == (book.coder.folder / name).read_bytes()


def test_found_spans_follow_the_same_rule(tmp_path):
    settings = *hospital(tmp_path / "source"), *CODER_ALONE, "matching.evidence=found"
    with patch.object(naming, "FOUND_FROM", -1):
        book = run(tmp_path / "out", *settings)
    assert NAME in found_in(book.matcher.folder) and found_in(book.coder.folder) == {}
    assert len(pd.read_parquet(book.coder.folder / "phrases.parquet"))


def test_the_card_has_the_scores_of_the_coder_that_ships(book):
    coder, notes = NoteCoder.load(book.coder.folder), notes_of(book, "test")
    billed = cohort.read(book.data.folder, "codes").groupby("encounter_id")["code"].agg(set)
    gold, ranked = billed[notes["encounter_id"]].tolist(), coder.code(notes["text"], top=10)
    precisions = []
    for own, codes in zip(gold, ranked, strict=True):
        hits = np.array([code.code in own for code in codes])
        precisions.append((hits.cumsum() / np.arange(1, 11))[hits].sum() / len(own))
    given = [{code.code for code in codes if code.score >= coder.settings.threshold} for codes in ranked]
    every = sorted(set().union(*gold, *given))
    f1 = f1_score(
        *([[code in own for code in every] for own in side] for side in (gold, given)), average="micro"
    )
    card = (book.coder.folder / "README.md").read_text()
    cells = [cell.strip() for cell in re.search(r"^\| test .*", card, re.MULTILINE)[0].strip("| ").split("|")]
    assert [float(cells[1]), float(cells[-1])] == pytest.approx([np.mean(precisions), f1], abs=1e-3)
    rows = pd.read_csv(book.results.folder / "metrics.csv").query("split == 'test' and metric == 'map'")
    of_results = rows.set_index("model")["value"]["notecontrast_8k_icd_mixed"]
    assert coder.reranker and f"MAP of {of_results:.3f}" in card and of_results > np.mean(precisions) + 0.05


def test_the_card_of_closed_data(book, snapshot):
    assert without_numbers((book.coder.folder / "README.md").read_text()) == snapshot


def test_a_finished_run_is_reported_alike_from_its_description_with_its_source_gone(book, tmp_path):
    def reported(run):
        """Draw everything anew, and return each text that was written."""
        for record in run.params.out.rglob(".drawn.json"):
            record.unlink()
        for path in [*run.results.folder.glob("table*.*"), *run.results.folder.glob("tables/**/*.*")]:
            path.unlink()
        written = [report_page.write(run, page.of_run(run)), *run.results.folder.glob("table*.*")]
        return {path.name: path.read_text() for path in written}

    planned = copied(book, tmp_path / "out")
    expected = reported(planned)
    assert {"report.html", "table.md", "tables.md", "tables.tex"} <= expected.keys()
    source = book.params.data.path
    moved = source.rename(tmp_path / "away")  # the other tests need it back
    try:
        stored = run_json.read(tmp_path / "out")
        assert not isinstance(stored, Workbook) and reported(stored) == expected
    finally:
        moved.rename(source)


def test_opening_the_data_trains_nothing_and_no_blend_lifts_a_negated_code(book, tmp_path):
    opened = copied(book, tmp_path / "out", "data.open=true")
    assert not [stage.title for stage in opened.stages() if stage.trains and not stage.done]
    run_cells("10_code_notes", params_path=tmp_path / "out" / "params.yaml")
    assert {NAME, *RARE} <= set(found_in(opened.coder.folder))

    coder = NoteCoder.load(opened.coder.folder)
    [blend] = opened.of_kind("blend")
    stored, negated = pd.read_parquet(blend.folder / "ranking_test.parquet"), []
    for note_id, text in notes_of(book, "test")["text"].items():
        codes, rows = coder.code(text, top=2000), stored[stored["note_id"] == note_id]
        scores = {f"icd10cm:{code.code}": code.score for code in codes}
        np.testing.assert_allclose(
            [scores[label] for label in rows["label"]], expit(rows["score"]), atol=1e-4
        )
        negated += [
            c.score for c in codes if c.assertion == "negated" and f"icd10cm:{c.code}" in set(rows["label"])
        ]
    assert negated and max(negated) <= expit(NEGATED_CEILING) <= coder.settings.threshold


def test_a_run_with_no_common_code_ends_and_says_why(book, tmp_path, capsys):
    again = copied(book, tmp_path / "out")
    for stage in (again.stage("errors"), again.embeddings, again.explorer, again.coder):
        shutil.rmtree(stage.folder)
    few_titles = {"I10": "Essential (primary) hypertension", "R50.9": "Fever"}  # all of ICD-10 takes a minute
    with patch.object(disclosure, "PATIENTS_FOR_A_CODE", 99), brief_calibrator():
        for notebook in ("08b_errors", "09_embeddings", "13_use_embeddings"):
            run_cells(notebook, params_path=tmp_path / "out" / "params.yaml")
        with patch("nclib.coder.catalogue.icd.titles", return_value=few_titles):
            run_cells("10_code_notes", params_path=tmp_path / "out" / "params.yaml")
    assert all(stage.done for stage in again.stages())
    for text in (report_page.write(again, page.of_run(again)).read_text(), capsys.readouterr().out):
        assert shown_codes.TOO_FEW in text and "D64.9" not in text
    coder = NoteCoder.load(again.coder.folder)
    assert not coder.signals.catalogue.counts.any() and 0 < coder.code("Fever.", top=1)[0].score < 1


def test_the_notebooks_show_no_rare_code(book):
    names = run_cells("09_embeddings", params_path=book.params.out / "params.yaml")
    assert set(RARE) < set(names["vocabulary"].codes)
    assert set(names["live"].expected({0: ["?"]}, count=99)["code"]) == {*COMMON, OF_ELEVEN}
    names = run_cells("13_use_embeddings", params_path=book.params.out / "params.yaml")
    assert set(names["near_codes"].index) == {*COMMON, OF_ELEVEN}


def test_a_patient_counts_once_whichever_source_has_the_code(book):
    def common(patients, code):
        notes = notes_of(book, "train")
        ids = notes.index[notes["patient_id"].isin([f"patient-{each:02}" for each in patients])]
        codes = pd.DataFrame({"note_id": ids, "icd10": [[code]] * len(ids)})
        return code in disclosure.common_diagnoses(book.data.folder, codes)

    assert not common(range(1, 11), OF_TEN) and common([20], OF_TEN)
    assert not common(range(10), "A00.0") and common(range(11), "A00.0")


def test_the_patients_of_other_histories_count_too(book, tmp_path):
    histories = params.Source(format="simulated", patients=300)
    cohort.prepare(book.params.data.model_copy(update={"histories": histories}), tmp_path)
    rows = cohort.read(tmp_path, "histories").groupby("code")["patient_id"]
    common = disclosure.common_diagnoses(tmp_path)
    theirs = set(rows.size().index) - set(cohort.read(tmp_path, "codes")["code"])
    assert common & theirs == {code for code in theirs if rows.nunique()[code] >= 11} != set()
    assert any(rows.size()[code] >= 11 for code in theirs - common)


@pytest.fixture(scope="module")
def shared(book):
    book.store_description()
    out = book.params.out.with_name("shared")
    assert main(["share", str(book.params.out), str(out)]) == 0
    return out


def test_no_byte_of_a_shared_copy_has_a_rare_word_a_rare_code_an_id_or_a_path(book, shared):
    assert found_in(shared) == {} and found_in(book.params.out).keys() == set(SECRETS)
    texts = [contents(path) for path in shared.rglob("*") if path.is_file()]
    assert not any(b"visit-" in text or str(shared.parent).lower().encode() in text for text in texts)
    assert not list(shared.rglob("model.safetensors"))
    assert on_the_page(shared / "explorer/explorer.html") == on_the_page(book.params.out / "report.html")


def test_a_shared_copy_redraws_elsewhere_what_the_run_would_draw(book, shared, tmp_path, capsys):
    styles = ["style.digits=1", "style.formats=svg", "style.data_name=Ward"]
    laptop = shutil.copytree(shared, tmp_path / "laptop")
    assert main(["run", str(laptop / "params.yaml"), *(f"--set={each}" for each in styles)]) == 0
    original = copied(book, tmp_path / "original", *styles)
    paper_figures.refresh(original)

    def drawn(folder):
        tables = {path.name: path.read_text() for path in folder.glob("results/tables/*.md")}
        return tables, {path.relative_to(folder) for path in folder.rglob("*.svg")}

    assert drawn(laptop) == drawn(original.params.out) and "Ward" in (laptop / "report.html").read_text()
    assert main(["run", str(laptop / "params.yaml"), "--set=seeds=7,11"]) == 1
    assert "only style can change" in capsys.readouterr().err


def test_weights_are_shared_only_when_asked_for_and_a_folder_in_use_is_refused(
    book, shared, tmp_path, capsys
):
    assert main(["share", str(book.params.out), str(shared)]) == 1 and "not empty" in capsys.readouterr().err
    assert main(["share", str(book.params.out), str(tmp_path / "all"), "--weights"]) == 0
    assert "Left behind" in capsys.readouterr().out
    assert not {NAME, NUMBER, "patient-"} & found_in(tmp_path / "all").keys()
    assert NoteCoder.load(tmp_path / "all/coder").code("fever", 3) == NoteCoder.load(book.coder.folder).code(
        "fever", 3
    )
    assert len(NoteContrast.load(tmp_path / "all/notecontrast_8k").embed_codes("I10")) == 1


def test_a_stages_own_page_has_only_common_codes_and_is_refused_away_from_its_run(
    book, shared, tmp_path, capsys
):
    stage, out = book.notecontrast_8k.folder, tmp_path / "page.html"
    with without_umap():
        assert main(["explore", str(stage), "--out", str(out)]) == 0
    assert found_in(out) == {} and set(on_the_page(out)) == set(on_the_page(book.params.out / "report.html"))
    assert main(["explore", str(shutil.copytree(stage, tmp_path / "away")), "--out", str(out)]) == 1
    assert "trained on closed data" in capsys.readouterr().err


def test_the_errors_add_up_to_devs_f1_and_the_notebook_quotes_no_closed_note(book, capsys):
    causes = error_tables.read(book, "causes").set_index("model")
    metrics = pd.read_csv(book.results.folder / "metrics.csv").query(
        "split == 'dev' and metric == 'micro_f1'"
    )
    f1 = 2 * causes["found"] / (2 * causes["found"] + causes["wrong"] + causes["missed"])
    assert f1.to_dict() == pytest.approx(metrics.set_index("model")["value"].to_dict())
    assert causes[list(error_tables.CAUSES)].sum(axis=1).equals(causes["missed"])
    assert error_tables.OTHERS in set(error_tables.read(book, "labels")["code"])
    assert "page" not in run_cells("08b_errors", params_path=book.params.out / "params.yaml")
    assert "only in JupyterLab" in capsys.readouterr().out
