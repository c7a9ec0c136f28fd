"""A coder or a checkpoint as a colleague gets it: damaged on the way, closed to them, or opened cold."""

import os
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from conftest import tiny_dual, tiny_notes

from nclib.cli import main
from nclib.coder.calibration import Calibrator
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import NoteCoder, Settings
from nclib.coder.signals import Signals
from nclib.embed import export
from nclib.models import checkpoints
from nclib.models.fast.stored_tokenizer import AS_PLAIN_TEXT
from nclib.models.heads.reranker import Reranker
from nclib.store.places import Place
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage

CHECKPOINT = [
    "checkpoint.json",
    "model.safetensors",
    "tokenizer/tokenizer.json",
    "tokenizer/tokenizer_config.json",
]
CODER = [
    "coder.json",
    "names.safetensors",
    "mixer.safetensors",
    "catalogue.parquet",
    "reranker/model.safetensors",
]
FILES = [("code", name) for name in CODER + CHECKPOINT] + [
    (c, n) for c in ("embed", "export") for n in CHECKPOINT
]


@pytest.fixture(scope="module")
def coder():
    rows = {"description": ["Fever", "Cough"], "names": [["fever"], ["cough"]], "training_notes": 1}
    catalogue = Catalogue(pd.DataFrame(rows, ["icd10cm:R50.9", "icd10cm:R05.9"]).assign(form_rate=0.0))
    signals, settings = (
        Signals(Index.build(SpanMatcher(tiny_notes()), catalogue)),
        Settings(0, 2, True, "reranker"),
    )
    return NoteCoder(signals, Calibrator(), settings, Reranker(tiny_notes(), "linear"))


@pytest.fixture(scope="module")
def stored(coder, tmp_path_factory):
    """A finished coder and a finished checkpoint, with their manifests, and a note."""
    root = tmp_path_factory.mktemp("stored")
    for name, save in (("coder", coder.save), ("dual", lambda to: checkpoints.save(tiny_dual(), to, "dual"))):
        stage = Stage(name, name, "", Place(root, name), {}, Model(name))
        save(stage.start())
        stage.finish()
    (root / "notes.csv").write_text("id,text\n1,Fever and a cough\n")
    return root


@pytest.fixture
def use(stored, tmp_path, capsys, command):
    """Return a copy of the command's folder, and a function that gives its status and stderr there."""
    folder = shutil.copytree(stored / ("coder" if command == "code" else "dual"), tmp_path / "copy")
    arguments = {
        "code": [folder, stored / "notes.csv"],
        "embed": ["notes", folder, stored / "notes.csv", "--out", tmp_path / "out.parquet"],
        "export": [folder, tmp_path / "out"],
    }
    return folder, lambda: (main([command, *map(str, arguments[command])]), capsys.readouterr().err)


@pytest.mark.parametrize("command", ["code", "embed", "export"])
def test_weights_that_differ_from_the_manifest_are_refused(use):
    folder, run = use
    intact = (path := folder / "model.safetensors").read_bytes()
    path.write_bytes(intact[: -len(intact) // 5].ljust(len(intact), b"\0"))
    status, said = run()
    assert status == 1 and f"{path} has changed" in said
    path.write_bytes(intact)
    assert run()[0] == 0


@pytest.mark.parametrize(("command", "name"), FILES)
def test_without_a_manifest_a_damaged_file_is_named_in_one_line(use, name):
    folder, run = use
    (folder / "manifest.json").unlink()
    intact = (path := folder / name).read_bytes()
    for content in (intact[: len(intact) // 2], b"", b"{}", None):
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content)
        status, said = run()
        assert status == 1 and path.name in said and said.count("\n") == 1, content


@pytest.mark.parametrize("command", ["code", "embed", "export"])
@pytest.mark.parametrize("key", ["model_type", "hidden_size", "kind"])
def test_a_checkpoint_whose_config_is_spoilt_is_named(use, key):
    folder, run = use
    (folder / "manifest.json").unlink()
    path = folder / "checkpoint.json"
    path.write_text(path.read_text().replace(f'"{key}": ', f'"{key}": "what", "was": '))
    status, said = run()
    assert status == 1 and f"{path} is damaged" in said


@pytest.mark.parametrize(("command", "name"), FILES)
def test_an_unreadable_file_is_not_called_missing(use, monkeypatch, name):
    """Tests may run as root, whom no mode stops, so the refusal is imitated."""
    (folder, run), really_open = use, Path.open

    def refusing(path, *arguments, **options):
        if path == folder / name:
            raise PermissionError(13, "Permission denied", str(path))
        return really_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", refusing)
    for _ in ("with a manifest", "without"):
        status, said = run()
        assert status == 1 and f"no permission to read {folder / name}" in said
        (folder / "manifest.json").unlink(missing_ok=True)


@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_a_saved_coder_and_an_export_follow_the_umask(coder, stored, tmp_path, umask):
    before = os.umask(umask)
    try:
        coder.save(tmp_path / "coder")
        export.write(stored / "dual", tmp_path / "export")
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*") if path.is_file()} == {
        0o666 & ~umask
    }


def test_a_changed_coder_saved_over_its_folder_opens_and_an_unchanged_one_keeps_its_manifest(
    stored, tmp_path
):
    coder = NoteCoder.load(folder := shutil.copytree(stored / "coder", tmp_path / "copy"))
    coder.save(folder)
    assert (folder / "manifest.json").exists()
    replace(coder, settings=replace(coder.settings, threshold=0.9)).save(folder)
    assert NoteCoder.load(folder).settings.threshold == 0.9


def test_a_bare_model_s_tokenizer_answers_as_the_stock_one(stored):
    bare, stock = (
        checkpoints.load(stored / "dual", "dual", is_bare).notes.tokenizer for is_bare in (True, False)
    )
    options, text = AS_PLAIN_TEXT | {"return_offsets_mapping": True}, "Zoë 😀 has [MASK] a\tcough. " * 200
    for given in (text, [text, ""]):
        assert vars(bare(given, **options)).items() <= stock(given, **options).items()
    assert sorted(bare.all_special_ids) == sorted(stock.all_special_ids) and len(bare) == len(stock)
    assert bare.decode(bare("no [MASK]").input_ids) == "[CLS] no [MASK] [SEP]"


@pytest.mark.slow
def test_coding_a_note_imports_nothing_that_only_training_needs(stored, tmp_path):
    (tmp_path / "note.txt").write_text("Fever and a cough")
    script = "import sys; from nclib.cli import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "code", stored / "coder", tmp_path / "note.txt"]
    printed = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "R50.9" in printed
    assert not printed & {"transformers", "sklearn", "scipy", "datasets", "torch._dynamo", "matplotlib"}
