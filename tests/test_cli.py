import json
import tomllib
from pathlib import Path

import nbformat
import pytest
from filelock import FileLock

from nclib.cli import main
from nclib.params import profiles
from nclib.store import runs

GOLD = "n1\te11.9\nn1\ti10\nn2\tr05\n"


def score(folder, capsys, gold, ranked):
    (folder / "gold.tsv").write_text(gold, newline="")
    (folder / "ranked.tsv").write_text(ranked, newline="")
    assert main(["score", str(folder / "gold.tsv"), str(folder / "ranked.tsv"), "--json"]) == 0
    printed = capsys.readouterr()
    assert ("score zero: 1, such as n2" in printed.err) == ("n2" in gold)
    return json.loads(printed.out)


@pytest.mark.parametrize(
    "ranked",
    [
        "n1\te11.9\nn1\tj45\nn1\ti10\n",
        "\ufeffnote,code\r\nn1,E119\r\n\r\nn1,J45\r\nn1, I10 \r\n",
        "n1;E11.9\nn9;R05\nn1;e119\nn1;J45\nn1;I10",
    ],
)
def test_score_whatever_the_spelling(tmp_path, capsys, ranked):
    expected = {"map": (1 + 2 / 3) / 4, "micro_precision": 2 / 3, "micro_recall": 2 / 3, "micro_f1": 2 / 3}
    assert score(tmp_path, capsys, GOLD, ranked) == pytest.approx(expected)


def test_score_keeps_an_icd9_procedure_apart_from_a_diagnosis(tmp_path, capsys):
    assert score(tmp_path, capsys, "n1\t37.22\n", "n1\t372.2\nn1\t37.22\n")["map"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["score", "absent.tsv", "empty.tsv"], "absent.tsv"),
        (["score", "empty.tsv", "empty.tsv"], "empty.tsv"),
        (["run", "dmeo"], "dmeo"),
        (["run", "smoke", "--set", "note_lm.stesp=1"], "note_lm.stesp"),
        (["run", "smoke", "--until", "12"], "--until 12"),
        (["run", "smoke", "--set", "backbone.layers=9"], "backbone.layers"),
        (["run", "smoke", "--set", "data.format=mimic3", "--set", "data.path=."], "ADMISSIONS"),
    ],
)
def test_a_mistake_ends_in_one_line_before_anything_is_written(
    tmp_path, monkeypatch, capsys, arguments, named
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.tsv").touch()
    assert main(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert named in line and not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("until", ["03_note_lm", "03", "note_lm"])
def test_a_dry_run_lists_the_jobs_and_writes_nothing(tmp_path, capsys, until):
    assert main(["run", "smoke", "--out", str(tmp_path / "out"), "--until", until, "--dry-run"]) == 0
    listed = [line.split()[2] for line in capsys.readouterr().out.splitlines() if line.startswith("to run")]
    assert (
        listed == ["00_overview", "01_data", "02_code_encoder", "03_note_lm"]
        and not (tmp_path / "out").exists()
    )


def test_a_second_run_on_one_folder_is_turned_away(tmp_path, capsys):
    runs.claim(tmp_path)
    (tmp_path / "logs").mkdir()
    with FileLock(tmp_path / "logs" / "run.lock"):
        assert main(["run", "smoke", "--out", str(tmp_path)]) == 1
    assert "another run" in capsys.readouterr().err and not (tmp_path / "params.yaml").exists()


@pytest.mark.slow
def test_a_run_uses_the_notebooks_and_params_that_init_copied(tmp_path, monkeypatch, capsys):
    assert main(["init", str(tmp_path / "my work")]) == 0
    monkeypatch.chdir(tmp_path / "my work")
    notebook = nbformat.read("notebooks/00_overview.ipynb", 4)
    notebook.cells[2:] = [nbformat.v4.new_code_cell("print('mine', 6 * 7)")]
    nbformat.write(notebook, "notebooks/00_overview.ipynb")
    Path("params/smoke.yaml").write_text("extends: smoke\nseeds: [3]\n")
    assert main(["run", "smoke", "--until", "00"]) == 0
    assert "mine 42" in Path("outputs/smoke/notebooks/00_overview.ipynb").read_text()
    assert profiles.load("outputs/smoke/params.yaml").seeds == [3]

    assert main(["init", "."]) == 1 and "00_overview.ipynb differs" in capsys.readouterr().err
    assert "seeds: [3]" in Path("params/smoke.yaml").read_text()


def test_the_command_and_the_citation_give_the_package_s_version(capsys):
    root = Path(__file__).parents[1]
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"{version}\n"
    assert f"\nversion: {version}\n" in (root / "CITATION.cff").read_text()
