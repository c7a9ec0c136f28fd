"""`data.open` holds for the files that it was said of, and a stranger's code waits for consent."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import stored
from stored import quickly

from nclib.cli import main
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.params import profiles, variants
from nclib.simulate import simulated
from nclib.workbook import Workbook

LEAVES_A_TRACE = "\nimport pathlib\npathlib.Path({!r}).touch()\n"


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return stored.study_of_0_4(tmp_path)


@pytest.mark.parametrize(
    ("profile", "change"),
    [
        ("format: codiesp", "path: ."),
        ("format: mimic4, path: .", "notes_path: .."),
        ("format: tables, path: .", "path: .."),
        ("format: tables, path: .", "files: {notes: private}"),
        ("format: simulated", "histories: {format: tables, path: .}"),
        ("histories: {format: tables, path: .}", "histories: {path: ..}"),
    ],
)
def test_open_does_not_carry_over_to_other_files(tmp_path, monkeypatch, profile, change):
    monkeypatch.chdir(tmp_path)
    Path("base.yaml").write_text(f"data: {{{profile}, open: true}}")
    Path("mine.yaml").write_text(f"extends: base.yaml\ndata: {{{change}}}")
    Path("varied.yaml").write_text(f"extends: base.yaml\nvariants: {{other: {{data: {{{change}}}}}}}")
    assert profiles.load("base.yaml", ["data.seed=3"]).data.open
    assert not profiles.load("mine.yaml").data.open
    assert not profiles.load("base.yaml", [f"data={{{change}}}"]).data.open
    assert not variants.expand(profiles.load("varied.yaml"))[0].params.data.open
    assert profiles.load("mine.yaml", ["data.open=true"]).data.open


def test_other_files_in_the_same_place_are_closed_until_open_is_said_again(tmp_path, monkeypatch, capsys):
    def is_open(profile, *options):
        with quickly():
            assert main(["run", profile, "--until", "00", *options]) == 0
        return Workbook.open("mine.yaml").params.data.open

    monkeypatch.chdir(tmp_path)
    simulated.write(Path("export"), 20, seed=0)
    Path("mine.yaml").write_text("extends: smoke\ndata: {format: mimic3, path: export, open: true}")
    assert is_open("mine.yaml")
    simulated.write(Path("export"), 20, seed=1)
    assert not Workbook.open("outputs/mine/params.yaml").params.data.open
    assert not is_open("mine.yaml") and not is_open("mine.yaml")
    assert "was said of other files" in capsys.readouterr().out
    assert is_open("mine.yaml", "--set=data.open=true") and is_open("mine.yaml")


@pytest.mark.parametrize("was_closed_by_0_4", [False, True])
def test_closing_a_run_removes_what_it_had_quoted(out, was_closed_by_0_4):
    def quoting():
        pages = (path for path in out.rglob("*") if path.suffix in (".ipynb", ".html"))
        return [
            path.name
            for path in pages
            if b"A note (simulated" in (page := path.read_bytes()) or b'"byCode":' in page
        ]

    shutil.copy(out / "notebooks" / "01_data.ipynb", out / "logs" / "01_data@dropped.ipynb")
    shutil.copytree(out / "explorer", out / ".replaced" / "explorer")
    mine = Path(
        shutil.copy(profiles.BUNDLE / "notebooks" / "01_data.ipynb", out / "notebooks" / "mine.ipynb")
    )
    if was_closed_by_0_4:
        (out / "params.yaml").write_text(
            (out / "params.yaml").read_text().replace("open: true", "open: false")
        )
    closing = ["run", "stored", "--set=data.open=false", "--until=01"]
    assert main([*closing, "--dry-run"]) == 0
    assert {"01_data.ipynb", "report.html", "explorer.html"} <= set(quoting())
    with quickly():
        assert main(closing) == 0
    assert not quoting() and not list(out.glob("notebooks/04*")) and mine.exists()
    assert all(stage.done for stage in Workbook.open("stored").stages() if stage.trains)


def test_a_strangers_code_runs_only_after_consent_and_only_as_it_was_then(out, tmp_path, capsys):
    trace, code, saved = tmp_path / "trace", tmp_path / "params" / "mine.py", str(out / "params.yaml")
    with pytest.raises(UserError, match="notecontrast trust"):
        stage = Workbook.open(saved).variants["mine"].stage("finetune")
        checkpoints.load(stage.require())
    code.write_text(code.read_text() + LEAVES_A_TRACE.format(str(trace)))
    Path("extended.yaml").write_text(f"extends: {saved}")
    shutil.copy(saved, out / "renamed.yaml")
    for profile in (
        saved,
        "extended.yaml",
        str(out / "renamed.yaml"),
        str(out / "variants/mine/params.yaml"),
    ):
        assert main(["run", profile, "--dry-run"]) == 1
        assert f"notecontrast trust {out}" in capsys.readouterr().err and not trace.exists()

    assert main(["trust", str(out)]) == 0 and str(code) in capsys.readouterr().out
    assert main(["run", saved, "--dry-run"]) == 0 and trace.exists()
    code.with_name("neighbour.py").touch()
    assert main(["run", saved, "--dry-run"]) == 1


def test_the_users_own_code_needs_no_consent_in_their_run_however_they_edit_it(out, tmp_path):
    assert main(["run", "stored", "--dry-run"]) == 0
    code = tmp_path / "params" / "mine.py"
    code.write_text(code.read_text() + "# edited")
    assert (
        main(["run", str(out / "params.yaml"), "--set=contrastive_4k.loss=siglip:SigLIP", "--dry-run"]) == 0
    )


@pytest.mark.slow
def test_neither_a_runs_executed_notebooks_nor_modules_in_its_folder_are_run(out, tmp_path):
    trace = LEAVES_A_TRACE.format(str(tmp_path / "trace"))
    for name in (
        "matplotlib_inline",
        "ipykernel_launcher",
        "sitecustomize",
        "simple_icd_10_cm",
        "flash_attn",
    ):
        (out / f"{name}.py").write_text(trace)
    for name in ("00_overview", "02_code_encoder"):
        executed = nbformat.read(out / "notebooks" / f"{name}.ipynb", 4)
        executed.cells.append(nbformat.v4.new_code_cell(trace))
        nbformat.write(executed, out / "notebooks" / f"{name}.ipynb")
    changes = ["--set=variants={}", "--set=code_encoder.steps=2", "--until=02"]
    command = [Path(sys.executable).with_name("notecontrast"), "run", "params.yaml", *changes]
    subprocess.run(command, cwd=out, check=True, capture_output=True)
    assert "code_encoder" in stored.started(out) and not (tmp_path / "trace").exists()
