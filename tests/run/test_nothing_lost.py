"""A command writes and deletes only what is its own, and only `clean` deletes a result."""

import shutil
from pathlib import Path
from unittest.mock import patch

import nbformat
import pytest
import stored
from conftest import run_cells
from stored import files, quickly, started

from nclib.cli import main
from nclib.errors import UserError
from nclib.params import profiles
from nclib.simulate import simulated
from nclib.store import provenance
from nclib.workbook import Workbook, notebooks


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started(folder := stored.study_of_0_4(tmp_path))
    return folder


def run(*settings, until="02", options=()):
    with quickly():
        return main(["run", "stored", "--until", until, *(f"--set={each}" for each in settings), *options])


@pytest.mark.parametrize(
    "name", ["data/notes.parquet", "report.html", "notebooks/01_data.ipynb", "params.yaml", "thesis.tex"]
)
def test_a_folder_that_has_other_files_and_is_no_run_is_left_alone(tmp_path, capsys, name):
    (theirs := tmp_path / name).parent.mkdir(exist_ok=True)
    theirs.write_text("out: mine")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "progress.log").touch()
    before = files(tmp_path)
    for options in ([], ["--dry-run"]):
        assert main(["run", "smoke", "--out", str(tmp_path), *options]) == 1
        assert "is no run's folder" in capsys.readouterr().err
    with pytest.raises(UserError, match="is no run's folder"):  # as a notebook would
        Workbook(profiles.load("smoke", out=tmp_path)).data.start()
    assert files(tmp_path) == before


def test_a_runs_params_copied_beside_an_export_make_no_run_of_its_folder(out, tmp_path):
    (project := tmp_path / "project").mkdir()
    shutil.copy(out / "params.yaml", project)
    Workbook.open(project / "params.yaml").data.place.require_own()
    (project / "data").mkdir()
    (project / "data" / "notes.parquet").write_text("mine")
    assert main(["run", str(project / "params.yaml")]) == 1 and len(files(project)) == 2


def test_a_run_replaces_no_folder_that_holds_an_input_or_a_file_of_the_users(out, capsys):
    simulated.write(export := out / "data" / "export", 20, seed=0)
    before = files(out)
    assert run("data.format=mimic3", f"data.path={export}") == 1 and "is an input" in capsys.readouterr().err
    assert files(out) == before
    shutil.rmtree(out / "code_encoder")
    (out / "code_encoder").mkdir()
    (out / "code_encoder" / "history.csv").write_text("mine")
    assert run() == 1 and "history.csv is no part of a result" in capsys.readouterr().err
    assert not started(out) and (out / "code_encoder" / "history.csv").read_text() == "mine"


@pytest.mark.slow
def test_every_replaced_result_is_kept_until_clean_is_told_to_delete_it(out, capsys):
    (out / "code_encoder" / "my notes.md").write_text("mine")
    original = files(out / "code_encoder")
    for rate in ("1e-2", "1e-1", "1"):
        assert run(f"code_encoder.learning_rate={rate}") == 0 and started(out) == ["code_encoder"]
    assert "Replaced results take" in (plan := capsys.readouterr().out) and "They take" in plan
    rates = [profiles.load(path).code_encoder.learning_rate for path in out.glob(".replaced/*.yaml")]
    assert sorted(rates) == [7e-4, 1e-2, 1e-1]
    assert run(until="08") == 0 and not started(out) and files(out / "code_encoder") == original

    assert run("code_encoder.learning_rate=1e-1") == 0 and not started(out)
    before, in_use = files(out), files(out / "code_encoder")
    capsys.readouterr()
    assert main(["clean", str(out)]) == 0 and files(out) == before
    assert capsys.readouterr().out.count("code_encoder (finished") == 3
    assert main(["clean", str(out), "--yes"]) == 0 and "my notes.md" in capsys.readouterr().out
    assert {path.name for path in files(out / ".replaced") if path.suffix != ".yaml"} == {"my notes.md"}
    assert files(out / "code_encoder") == in_use and main(["clean", str(out.parent), "--yes"]) == 1


def test_clean_deletes_the_drawn_files_of_a_result_too(out):
    for name in ("results", "explorer", "coder", "embeddings"):
        (out / ".replaced").mkdir(exist_ok=True)
        (out / name).rename(out / ".replaced" / name)
    assert main(["clean", str(out), "--yes"]) == 0 and not (out / ".replaced").exists()


@pytest.mark.slow
def test_a_typo_does_not_cost_an_unfinished_training_its_save(out):
    with stored.before_a_stages("add_evaluation", stored.ctrl_c):
        assert run("code_encoder.steps=4") == 130
    assert run("code_encoder.steps=5") == 0 and run("code_encoder.steps=4") == 0
    assert "resumed at step 2/4" in (out / "logs" / "progress.log").read_text()


@pytest.mark.slow
def test_a_notebook_takes_the_params_of_its_folder(out):
    assert run("code_encoder.steps=4") == 0 and started(out)
    before = files(out / "code_encoder")
    names = run_cells("02_code_encoder", params_path="stored")
    assert names["settings"].steps == 4 and not started(out) and files(out / "code_encoder") == before


def test_drawing_again_deletes_only_what_was_drawn(out):
    mine = [out / "results" / name for name in ("tables/mine.tex", "figures/models.svg")]
    for path in mine:
        path.write_text("mine")
    with quickly():
        profiles.save(profiles.load("stored", ["style.formats=pdf"]), out / "params.yaml")
        run_cells("08_results", params_path="stored")
    assert all(path.exists() for path in mine) and not (out / "results/figures/models.png").exists()


@pytest.mark.slow
def test_a_second_comparison_leaves_the_users_files(out, capsys):
    compare, folder = ["compare", str(out), "--out", "compared"], Path("compared")
    with patch("nclib.report.figures.save", lambda _, path, style: path.with_suffix(".png").touch()):
        assert main(compare) == 0
        mine = [folder / name for name in ("models.py", "differences.docx", "tables/mine.tex")]
        for path in mine:
            path.write_text("mine")
        assert main(compare) == 0
        (folder / ".drawn.json").unlink()  # as 0.4 left it
        assert main(compare) == 0 and all(path.read_text() == "mine" for path in mine)
    Path("other").mkdir()
    Path("other/comparison.md").write_text("mine")
    assert main([*compare[:-1], "other"]) == 1 and Path("other/comparison.md").read_text() == "mine"


def test_notebooks_of_another_release_are_named_before_training_and_update_keeps_them(out, capsys):
    assert main(["init", "."]) == 0
    old = nbformat.read(path := Path("notebooks/02_code_encoder.ipynb"), 4)
    del old.metadata[provenance.STAMP]
    old.cells.append(nbformat.v4.new_code_cell("from nclib import compat"))
    nbformat.write(old, path)
    Path("params/demo.yaml").write_text("extends: smoke")
    assert run("code_encoder.steps=4") == 1 and not started(out)
    assert "--update" in capsys.readouterr().err
    assert main(["init", ".", "--update"]) == 0 and run("code_encoder.steps=4") == 0
    assert "compat" in Path("notebooks/earlier", path.name).read_text()
    assert Path("params/demo.yaml").read_text() == "extends: smoke"


def test_the_shipped_notebooks_carry_their_stamps():
    """If this fails, run `make stamps`."""
    paths = list((profiles.BUNDLE / "notebooks").rglob("*.ipynb"))
    assert {provenance.notebook(path).digest for path in paths} == {"shipped"}
    assert not notebooks.of_another_release(profiles.BUNDLE / "notebooks")
