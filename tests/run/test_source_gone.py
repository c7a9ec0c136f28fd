"""A finished run opens, compares and redraws after its source files have been deleted."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import stored
import yaml
from stored import files, quickly, started

from nclib.cli import main
from nclib.errors import UserError
from nclib.params import profiles
from nclib.simulate import simulated
from nclib.workbook import Workbook, run_json

pytestmark = pytest.mark.slow

PROFILE = """
extends: smoke
seeds: [7]
tasks: [top50]
data: {format: mimic3, path: export, dev_share: 0.2, test_share: 0.2}
note_lm: {max_length: 256}
contrastive_8k: {max_length: 256}
finetune: {models: [notelm_4k]}
span_finetune: {models: []}
embeddings: {codes: 20}
probes: {notes: 10}
style: {formats: [png], dpi: 50}
"""


def new_run(project):
    simulated.write(project / "export", 60, seed=0)
    (project / "mine.yaml").write_text(PROFILE)
    with quickly():
        assert main(["run", "mine.yaml", "--until=08"]) == 0
    shutil.rmtree(project / "export")
    (project / "mine.yaml").unlink()
    return project / "outputs" / "mine"


def run_of_0_4(project):
    """0.4's stored run simulated its data. Make it say that it read files, as 0.4 would have put that."""
    out = stored.study_of_0_4(project)
    assert main(["trust", str(out)]) == 0
    (project / "export").mkdir()
    data = profiles.load(out / "params.yaml", ["data.format=mimic3", "data.path=export"]).data
    (project / "export").rmdir()
    saved = yaml.safe_load((out / "params.yaml").read_text())
    saved["data"] |= {"format": "mimic3", "path": str(data.path)}
    (out / "params.yaml").write_text(yaml.safe_dump(saved, sort_keys=False))
    manifest = json.loads((out / "data" / "manifest.json").read_text())
    (out / "data" / "manifest.json").write_text(json.dumps(manifest | {"params": data.settings()}))
    assert not (out / run_json.NAME).exists()
    return out


@pytest.fixture(scope="module", params=[new_run, run_of_0_4])
def finished(request, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(project)
        started(out := request.param(project))
    return out


@pytest.fixture
def out(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(finished, tmp_path / "run")


def is_finished(out):
    return all(stage.done for stage in Workbook.open(out / "params.yaml").stages() if stage.notebook < "08b")


def test_it_opens_with_every_stage_done_and_says_what_is_gone(out):
    [notice] = Workbook.open(out / "params.yaml").notices()
    assert is_finished(out) and "data.path" in notice and "stays done" in notice


def test_it_compares(out):
    shutil.copytree(out, "other")
    assert main(["compare", "run", "other", "--out", "compared"]) == 0
    gaps = pd.read_csv("compared/differences.csv").query("model == 'notelm_4k@other'")
    assert len(gaps) and not gaps["difference"].any()


def test_it_redraws_in_another_style_and_makes_no_stage(out):
    assert not list(out.glob("results/figures/*.svg"))
    style = ["--set=style.formats=svg", "--set=style.names.notelm_4k=Renamed"]
    assert main(["run", str(out / "params.yaml"), "--until=08", *style]) == 0
    assert (out / "results" / "figures" / "models.svg").exists() and not started(out)
    assert "Renamed" in (out / "results/tables/table_1.md").read_text()
    assert "Renamed" in (out / "report.html").read_text() and is_finished(out)


def test_a_stage_that_reads_only_the_prepared_tables_can_be_made_again(out):
    with quickly():
        assert main(["run", str(out / "params.yaml"), "--again=tokens", "--until=01"]) == 0
    trained = [stage for stage in Workbook.open(out / "params.yaml").stages() if stage.trains]
    assert started(out) == ["tokens"] and all(stage.done for stage in trained)


@pytest.mark.parametrize("option", ["--set=data.seed=1", "--again=data"])
def test_a_stage_that_needs_the_source_names_it_and_nothing_is_lost(out, capsys, option):
    before = files(out)
    assert main(["run", str(out / "params.yaml"), option]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "data.path" in line and "export" in line and "data is to be made from it" in line
    assert files(out) == before and is_finished(out)


def test_a_notebook_cannot_undo_a_stage_that_it_could_not_make_again(out):
    data = Workbook.open(out / "params.yaml").data
    for attempt in (data.redo, data.start):
        with pytest.raises(UserError, match="data is to be made from it"):
            attempt()
    assert data.done and is_finished(out)


def test_another_path_that_does_not_exist_is_still_a_mistake(out, capsys):
    assert main(["run", str(out / "params.yaml"), "--set=data.path=exprot"]) == 1
    assert str(Path("exprot").resolve()) in capsys.readouterr().err
