"""A result of code that has changed since is marked wherever it shows."""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import nbformat
import pandas as pd
import pytest
import stored
from stored import quickly, started

from nclib.cli import main
from nclib.params import profiles
from nclib.report import report_page
from nclib.store import provenance
from nclib.system import imports
from nclib.workbook import Workbook

HEAD = """
import torch
from nclib.models.heads import Head
from pooling_of_mine import pool

class Mixed(Head):
    def __init__(self, encoder, descriptions):
        super().__init__(encoder, descriptions)
        self.out = torch.nn.Linear(encoder.width, len(descriptions))

    def forward(self, pack):
        return self.out(torch.stack([pool(states) for states in self.encoder(pack).split(pack.lengths)]))
"""


@pytest.fixture
def out(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setattr(imports, "_imported", {})
    started(folder := stored.study_of_0_4(project))
    return folder


def older(workbook):
    return {stage.label for stage in workbook.of_older_code()}


@pytest.mark.slow
def test_an_edited_notebook_marks_its_rows_and_those_after_it_in_every_table(out, capsys):
    assert main(["init", "."]) == 0
    notebook = nbformat.read(path := "notebooks/06b_cloze.ipynb", 4)
    notebook.cells[-1].source += "\nsettings = None"
    nbformat.write(notebook, path)
    assert main(["compare", str(out), "--out", "compared"]) == 0
    assert "Older code made notecontrast_8k_icd_cloze" in capsys.readouterr().out
    with quickly():
        assert main(["run", "stored", "--until=08"]) == 0 and started(out) == ["results"]
    for folder in (out / "results", Path("compared")):
        rows = pd.read_csv(folder / "metrics.csv").query("older_code")
        assert set(rows["model"].str.partition("@")[0]) == {"notecontrast_8k_icd_cloze"}
        tables = [path for path in (folder / "tables").glob("*.*")]
        assert tables and all("Older code made" in path.read_text() for path in tables)
    assert "cloze (older code)" in (out / "results" / "table.md").read_text()
    page = report_page.write(Workbook.open("stored")).read_text()
    assert "cloze (older code)" in page and "NoteLM 4k (older code)" not in page


@pytest.mark.slow
def test_an_edit_to_a_file_that_own_code_imports_marks_its_rows_also_in_a_moved_project(out, monkeypatch):
    Path("params/heads_of_mine.py").write_text(HEAD)
    Path("params/pooling_of_mine.py").write_text("def pool(states):\n    return states.mean(0)\n")
    changes = ["variants={}", "tasks=top50", "finetune={head: 'heads_of_mine:Mixed', models: [notelm_4k]}"]
    with quickly():
        assert main(["run", "stored", "--until=08", *(f"--set={each}" for each in changes)]) == 0
    del sys.modules["pooling_of_mine"]
    table = out / "results" / "tables" / "table_1.md"
    assert "NoteLM 4k, Mixed" in table.read_text() and not older(Workbook.open("stored"))

    monkeypatch.chdir(moved := shutil.copytree(Path.cwd(), Path.cwd().with_name("moved")))
    Path("params/pooling_of_mine.py").write_text("def pool(states):\n    return states.amax(0)\n")
    workbook = Workbook.open("stored")
    assert "notelm_4k_mixed" in older(workbook) and "notelm_4k" not in older(workbook)
    assert not older(Workbook.open(out / "params.yaml"))
    assert "pooling_of_mine.py changed after notelm_4k_mixed" in " ".join(workbook.notices())
    with patch("nclib.report.figures.save"):
        report_page.write(workbook)
    assert "NoteLM 4k, Mixed (older code)" in (moved / table.relative_to(out.parents[1])).read_text()


def test_new_files_in_a_backbones_folder_or_in_a_checkout_of_nclib_mark_their_stages(tmp_path, monkeypatch):
    (backbone := tmp_path / "backbone").mkdir()
    (backbone / "tokenizer.json").write_text("first")
    workbook = Workbook(profiles.load("smoke", [f"backbone.name={backbone}"], tmp_path / "out"))
    for stage in (workbook.data, workbook.tokens):
        stage.start()
        stage.finish()
    assert not older(workbook)
    (backbone / "tokenizer.json").write_text("second")
    assert older(workbook) == {"tokens"}
    edited = provenance.library() | {"data/cohort.py": "another hash"}
    monkeypatch.setattr(provenance, "library", lambda: edited)
    assert workbook.data.changed_code == ["nclib/data/cohort.py"]
    monkeypatch.setattr(provenance, "_release", lambda: "the next release")
    assert not workbook.data.changed_code


def test_a_head_whose_name_would_take_another_models_folder_is_refused(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("")
    changes = [f"finetune.head={tmp_path}/mine:Span", "finetune.models=notecontrast_8k_icd"]
    assert main(["run", "smoke", "--dry-run", *(f"--set={each}" for each in changes)]) == 1
    assert "give your head another name" in capsys.readouterr().err
