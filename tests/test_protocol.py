"""The profiles paper and mimic4, on simulated files in the real layouts; and runs on a part of the data."""

import io
import json
import re
import shutil
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from conftest import brief_calibrator, run_cells, run_in_process

from nclib.data import audit, cohort
from nclib.errors import UserError
from nclib.intake.sources import lists
from nclib.params import profiles
from nclib.report import latex, paper_tables, published, tables
from nclib.run import jobs
from nclib.simulate import rehearsal
from nclib.store.runs import PROGRESS_LOG
from nclib.workbook import Workbook, grids
from nclib.workbook.prepared import Prepared

CANARY = "zq7canary"
ICD = "notecontrast_8k_icd"
_REHEARSAL = yaml.safe_load((profiles.BUNDLE / "params" / "rehearsal.yaml").read_text())
SIZES = [f"{key}={json.dumps(value)}" for key, value in _REHEARSAL.items() if key != "extends"]


def plant_canary(path):
    notes = pd.read_csv(path, dtype=str)
    [text] = [column for column in notes if column.lower() == "text"]
    notes.assign(**{text: f"{CANARY} " + notes[text] + f" {CANARY}"}).to_csv(path, index=False)


def shown(out):
    """In lower case, all that a run wrote outside the two folders that hold the notes."""
    files = [path for path in out.rglob("*") if path.relative_to(out).parts[0] not in ("data", "tokens")]
    return "".join(path.read_bytes().decode("latin-1").lower() for path in files if path.is_file())


def at(source):
    return [f"data.path={source}", f"data.lists_path={source / 'lists'}"]


@pytest.fixture(scope="module")
def mimic3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimic3")
    rehearsal.write(folder, "mimic3", 40)
    plant_canary(folder / "NOTEEVENTS.csv.gz")
    return folder


@pytest.fixture(scope="module")
def paper(tmp_path_factory, mimic3):
    """The workbook, and what its cells printed."""
    grid = "rerank.grid={learning_rate: [1e-6, 50], weight_decay: [0]}"
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed), brief_calibrator():
        book = run_in_process(
            "paper", tmp_path_factory.mktemp("paper"), *SIZES, *at(mimic3), grid, until="08"
        )
    return book, printed.getvalue()


def report(book):
    return paper_tables.Results(book)


def test_the_paper_profile_holds_tables_4_to_7(tmp_path):
    params = profiles.load("paper", [f"data.path={tmp_path}"])
    expected = {  # warm-up, rate, effective batch, decay, steps
        "code_encoder": (4000, 7e-4, 2048, 0.01, 200_000),
        "note_lm": (1000, 5e-4, 1024, 0.01, 7000),
        "contrastive_4k": (1000, 1e-4, 1024, 0.1, 10_000),
        "contrastive_8k": (1000, 7.5e-5, 1024, 0.1, 10_000),
        "descriptions": (50, 1e-4, 1024, 0.1, 250),
        "finetune": (200, 2.5e-5, 64, 0.01, 1500),
        "rare_finetune": (200, 2.5e-5, 48, 0.1, 500),
        "rerank": (2000, 5e-5, 192, 0.01, 10_000),
    }
    for name, values in expected.items():
        for one in (
            getattr(params, name),
            getattr(type(params)(out=tmp_path), name),
        ):  # Tables 4 to 7 cite these
            batch = one.batch_size * one.accumulate
            assert (one.warmup_steps, one.learning_rate, batch, one.weight_decay, one.steps) == values, name
    assert (params.contrastive_4k.batch_size, params.contrastive_8k.batch_size) == (64, 32)
    assert [getattr(params, name).max_length for name in ("code_encoder", "note_lm", "contrastive_8k")] == [
        512,
        4096,
        8192,
    ]
    assert params.seeds == [7, 11, 13, 17, 19] and params.task.parsing == "literature"
    assert params.backbone.dropout == params.backbone.attention_dropout == params.code_encoder.dropout == 0.1
    assert params.code_encoder.patience and not params.data.open


@pytest.mark.slow
def test_paper_runs_to_its_tables_on_the_listed_admissions(paper):
    book, _ = paper
    folder = book.results.folder
    for number in range(1, 9):
        assert "simulated files" in (folder / "tables" / f"table_{number}.md").read_text()
        assert r"\toprule" in (folder / "tables" / f"table_{number}.tex").read_text()
    assert len(list(folder.glob("figures/*.pdf"))) == len(list(folder.glob("figures/*.png"))) > 0
    text = (folder / "tables.md").read_text()
    assert "task.parsing: literature" in text and "no leak found" in text and "publish" not in text.lower()
    coding = {name: Prepared(book).task(name) for name in book.tasks}
    ours = {
        (n, s, e)
        for n, task in coding.items()
        for s, notes in task.notes.items()
        for e in notes["encounter_id"]
    }
    assert ours == {row[:3] for row in lists.read(book.params.data).rows}
    assert not coding["full"].labels.index.str.startswith("icd9pcs:0").any()


@pytest.mark.slow
def test_each_cell_of_table_2_is_the_mean_and_sd_of_its_rows_in_the_metrics(paper):
    results = report(paper[0])
    cells = results.tables()[1].cells.set_index(["Model", "Initialization"])
    assert len(cells) == results.read("metrics", "rare50")["model"].nunique()
    rows = results.read("metrics", "rare50").query("split == 'test' and metric == 'micro_auc'")
    values = 100 * rows.loc[rows["model"] == "notecontrast_8k_from_top50", "value"]
    assert cells.loc[("NoteContrast 8k", "top50"), "Micro AUC"] == f"{values.mean():.2f} ± {values.std():.2f}"


@pytest.mark.slow
def test_the_grids_winner_on_dev_is_the_first_seeds_model_and_the_other_seeds_schedule(paper):
    book, _ = paper
    first, second = (stage for stage in book.of_kind("rerank") if stage.has_row)
    choice = grids.choice_of(first)
    aucs = {trial.settings["learning_rate"]: trial.facts["dev_auc"] for trial in choice.needs}
    assert len(set(aucs.values())) == 2 and grids.schedule(second).learning_rate == max(aucs, key=aucs.get)
    weights = [(one.folder / "model.safetensors").read_bytes() for one in (first, grids.best_trial(choice))]
    assert weights[0] == weights[1] and not list(choice.folder.parent.rglob("*test*"))
    assert f"{max(aucs, key=aucs.get):.2e}" in (book.results.folder / "tables" / "table_7.md").read_text()


@pytest.mark.slow
def test_published_rows_need_real_files_the_published_lists_and_all_the_labels(paper, monkeypatch):
    book, _ = paper
    results, facts = report(book), book.data.facts
    real = replace(book.source, name="MIMIC-III", is_simulated=False)
    monkeypatch.setattr(book, "source", real)
    assert not published.applies(book) and "not the literature's" in results.headline()
    monkeypatch.undo()
    manifest = type(book.data).manifest.fget
    claimed = book.data.manifest | {"facts": facts | {"lists_are_published": 1}}
    monkeypatch.setattr(
        type(book.data), "manifest", property(lambda s: claimed if s.name == "data" else manifest(s))
    )
    assert not published.applies(book)
    monkeypatch.setattr(book, "source", real)
    assert [published.applies(book, task) for task in book.tasks] == [False, False, True]

    complete = book.params.task.model_copy(update={"labels": 50, "rare_labels": 50})
    monkeypatch.setattr(book, "params", book.params.model_copy(update={"task": complete}))
    found = {table.number: table for table in results.tables()}
    for number, task in enumerate(book.tasks, 1):
        ours = results.read("metrics", task)["model"].nunique()
        expected = {"published": len(published.rows(task)), "this run": ours}
        assert found[number].cells["Source"].value_counts().to_dict() == expected
    assert list(found[1].cells.iloc[9]) == [
        *("NoteContrast 8k ICD", "published", "93.8 ± 0.04", "95.4 ± 0.03", "69.2 ± 0.21", "73.6 ± 0.17"),
        "68.6 ± 0.18",
    ]
    assert found[3].cells.iloc[6]["P@15"] == "62.2 ± 0.1" and latex.floating(found[1]).count(r"\midrule") == 2
    assert "2 (published: 1,500)" in tables.markdown(found[5]) and "47,723" in tables.markdown(found[8])
    style = book.params.style.model_copy(update={"columns": {"top50": ["map", "micro_f1"]}})
    monkeypatch.setattr(book, "params", book.params.model_copy(update={"style": style}))
    assert list(report(book).tables()[0].cells.iloc[9])[1:] == ["published", "-", "73.6 ± 0.17"]


@pytest.mark.slow
def test_no_csv_cell_is_a_formula(paper):
    for path in paper[0].params.out.rglob("*.csv"):
        words = pd.read_csv(path).select_dtypes(exclude=["number", "bool"]).stack()
        assert not any(re.match(r"[=+\-@\t]", cell) for cell in words.dropna()), path


@pytest.mark.slow
def test_note_text_shows_only_if_the_data_is_open(paper, tmp_path, capsys):
    book, printed = paper
    assert CANARY not in shown(book.params.out) + printed.lower()
    out = shutil.copytree(book.params.out, tmp_path / "opened")  # a notebook takes its folder's params
    profiles.save(profiles.load(out / "params.yaml", ["data.open=true"]), out / "params.yaml")
    run_cells("01_data", params_path=out / "params.yaml")
    assert CANARY in capsys.readouterr().out


NOTES = "patient_id,encounter_id,text\n" + "".join(f"p{n},e{n},{CANARY} has a fever {n}\n" for n in range(30))
CODES = "patient_id,encounter_id,code,system,date\n" + "".join(
    f"p{n // 2},e{n // 2}{'b' * (n % 2)},{code},icd10cm,2020-01-0{1 + n % 2}\n"
    for n in range(60)
    for code in ("I10", f"R06.{1 + n % 7}")
)


def own_data(folder, **files):
    (folder / "export").mkdir()
    for name, text in files.items():
        (folder / "export" / f"{name}.csv").write_text(text)
    return ["smoke", folder / "out", "data.format=tables", f"data.path={folder / 'export'}"]


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        ({"notes": NOTES + f'p1,e99,"{CANARY} left open\n', "codes": CODES}, "seeds=7"),
        ({"notes": NOTES + f"p1,e99,{CANARY},{CANARY}\n", "codes": CODES}, "seeds=7"),
        ({"notes": NOTES.partition("\n")[2], "codes": CODES}, "seeds=7"),
        ({"notes": NOTES, "codes": NOTES}, "data.columns.code=text"),
        ({"notes": NOTES, "codes": CODES.replace("2020-01-01", f"{CANARY} has a fever")}, "seeds=7"),
        (
            {"notes": NOTES, "codes": CODES, "other": NOTES.replace("text", "code")},
            "retriever.candidates_path=",
        ),
    ],
)
@pytest.mark.slow
def test_note_text_is_in_no_error(tmp_path, capsys, files, setting):
    if setting.endswith("="):
        setting += str(tmp_path / "export" / "other.csv")
    with pytest.raises(UserError) as caught:
        run_in_process(*own_data(tmp_path, **files), "tasks=full", setting, until="01")
    said = "".join(traceback.format_exception(caught.value)) + str(capsys.readouterr())
    assert CANARY not in said.lower() + shown(tmp_path / "out")


@pytest.mark.parametrize(
    ("files", "stages", "words"),
    [
        ({"codes": CODES}, ["data", "audit", "code_encoder"], "no notes, so only the code encoder"),
        ({"notes": NOTES}, ["data", "audit", "tokens", "notelm_4k"], "no codes, so only NoteLM"),
    ],
)
@pytest.mark.slow
def test_codes_alone_or_notes_alone_train_what_they_can_and_say_so(tmp_path, files, stages, words):
    book = run_in_process(*own_data(tmp_path, **files))
    assert [stage.name for stage in book.stages() if stage.done] == stages
    assert all(stage.done for job in jobs.plan(book).values() for stage in job.stages)
    assert words in (book.params.out / PROGRESS_LOG).read_text()
    with pytest.raises(UserError, match=words):
        run_cells("08_results", params_path=book.params.out / "params.yaml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("note_lm.max_length=32", "note_lm.max_length: a prompt"),
        ("rerank.slots=300", "rerank.slots: a prompt"),
    ],
)
@pytest.mark.slow
def test_a_prompt_that_cannot_fit_stops_the_first_notebook(tmp_path, mimic3, setting, message):
    with pytest.raises(UserError, match=message):
        run_in_process("rehearsal", tmp_path, *at(mimic3), setting, until="01")


def test_a_verbaliser_that_cannot_work_stops_it_before_the_data_is_read(tmp_path, mimic3, monkeypatch):
    monkeypatch.setattr("nclib.models.encoders.NoteEncoder.token_ids", lambda self, text: [9, 9])
    with pytest.raises(UserError, match="verbaliser needs"):
        run_in_process("rehearsal", tmp_path, *at(mimic3), "rerank.head=verbaliser", until="01")
    assert not (tmp_path / "data").exists()


def test_a_leak_stops_the_run_before_anything_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "run", lambda tables: {"test_patients_in_histories": 1})
    with pytest.raises(UserError, match="leakage audit: 1 test patients"):
        run_in_process(*own_data(tmp_path, codes=CODES))
    with pytest.raises(UserError, match="audit is not done"):
        run_cells("02_code_encoder", params_path=tmp_path / "out" / "params.yaml")


@pytest.mark.slow
def test_mimic4_runs_to_its_tables_with_candidates_from_a_file(tmp_path):
    rehearsal.write(source := tmp_path / "mimic4", "mimic4", 80)
    sizes = [*SIZES, *at(source), "seeds=7", "task.min_count=2", f"finetune.models={ICD}"]
    sizes += [f"rare_finetune.models={ICD}", f"rare_finetune.from_top50={ICD}", "task.rare_labels=15"]
    icd9 = Prepared(run_in_process("mimic4_icd9", tmp_path / "icd9", *sizes, until="01")).task("full")
    assert set(icd9.labels.index.str[:4]) == {"icd9"}

    billed = pd.read_csv(source / "hosp" / "diagnoses_icd.csv.gz", dtype=str).query("icd_version == '10'")
    billed.groupby("hadm_id").head(2)[["hadm_id", "icd_code"]].to_csv(tmp_path / "first.csv", index=False)
    book = run_in_process(
        "mimic4", tmp_path / "out", *sizes, f"retriever.candidates_path={tmp_path / 'first.csv'}", until="08"
    )
    results = report(book)
    assert [table.number for table in results.tables()[:8]] == list(range(1, 9))
    task, rows = Prepared(book).task("full"), results.read("metrics", "full").query("split == 'test'")
    assert set(task.labels.index.str[:5]) == {"icd10"}
    assert set(task.notes["test"]["encounter_id"]) == set(
        cohort.read(book.data.folder, "lists").query("split == 'test'")["encounter_id"]
    )
    [recall] = rows.loc[rows["metric"] == "r_at_300", "value"].unique()
    assert 0.2 < recall < 0.9 and "candidate codes from a file" in results.headline()
    assert Workbook.open(tmp_path / "out" / "params.yaml").results.done
