"""A run's stored description gives back the stages that were planned."""

import json

import pytest

from nclib.cli import main
from nclib.errors import UserError
from nclib.params import profiles
from nclib.workbook import Workbook, run_json

EVERY_KIND = [
    "silver.enabled=true",
    "finetune.models=[backbone, notecontrast_8k_icd_cloze]",
    "rerank.grid.learning_rate=1e-5,1e-4",
    "aligned_space.models=[backbone, notecontrast_8k]",
    "ablations={plain: {start: backbone}}",
    "variants={sweep: {descriptions: {steps: [2, 3]}}, ridge: {retriever: {method: ridge}}}",
]
FIELDS = """kind name title notebook folder settings model seed source_digest section training reads_notes
            task has_row grid on_request done"""


def described(stage):
    found = {field: getattr(stage, field) for field in FIELDS.split()}
    found["needs"] = [need.folder for need in stage.needs]
    found["starts_from"] = stage.starts_from and stage.starts_from.folder
    return found


def stored(out, *settings):
    workbook = Workbook(profiles.load("smoke", settings, out))
    workbook.store_description()
    return workbook


@pytest.mark.parametrize("settings", [[], EVERY_KIND])
def test_a_description_gives_the_same_stages_and_is_written_again_as_it_was(tmp_path, settings):
    planned = stored(tmp_path, *settings)
    planned.make("data", lambda stage, folder: None)
    text, read = (tmp_path / run_json.NAME).read_text(), run_json.read(tmp_path)
    assert list(map(described, read.stages())) == list(map(described, planned.stages())) and read.data.done
    assert list(read.variants) == list(planned.variants)
    for name in ["", *planned.variants]:
        ours, theirs = (run.variants.get(name, run) for run in (read, planned))
        assert (ours.params, ours.source, ours.sweep) == (theirs.params, theirs.source, theirs.sweep)
        assert list(map(described, read.rows(name))) == list(map(described, planned.rows(name)))
        assert ours.data is read.data
    run_json.write(read, run_json.inputs(tmp_path))
    assert (tmp_path / run_json.NAME).read_text() == text


def test_a_moved_description_means_the_folder_that_it_is_in(tmp_path):
    stored(tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert all(stage.folder.is_relative_to(moved) for stage in run_json.read(moved).stages())


def test_a_newer_format_is_refused_and_not_overwritten(tmp_path, capsys):
    profiles.save(stored(tmp_path).params, tmp_path / "params.yaml")
    path = tmp_path / run_json.NAME
    path.write_text(newer := json.dumps({"format": run_json.FORMAT + 1}))
    with pytest.raises(UserError, match=r"run\.json is in format .*: upgrade"):
        Workbook.open(tmp_path / "params.yaml")
    for arguments in (["run", f"{tmp_path}/params.yaml"], ["compare", str(tmp_path), f"--out={tmp_path}/x"]):
        assert main(arguments) == 1 and "upgrade notecontrast-workbook" in capsys.readouterr().err
    assert path.read_text() == newer


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": "one"}', '{"format": 1}', '{"format": 1, "ru'])
def test_a_damaged_description_is_named_with_its_cure(tmp_path, text):
    params = stored(tmp_path).params
    (tmp_path / run_json.NAME).write_text(text)
    for read in (lambda: run_json.read(tmp_path), lambda: Workbook(params)):
        with pytest.raises(UserError, match=r"run\.json is damaged; delete it"):
            read()
