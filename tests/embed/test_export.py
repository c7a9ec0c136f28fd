"""The note encoder under the stock libraries."""

import re
import resource
import subprocess
import sys

import pytest
import torch
from conftest import tiny_codes, tiny_dual, tiny_notes
from safetensors.torch import load_file

from nclib.cli import main
from nclib.models import checkpoints
from nclib.models.dual_encoder import cls_states

NOTES = ["Fever [MASK] and a cough.", "No rash. " * 60, "Low back pain since May. " * 200]
# Each export's README is run as it stands, where nclib cannot be imported.
SCRIPT = f"""
import re, sys
from pathlib import Path
sys.modules["nclib"] = None
import torch
from safetensors.torch import save_file
found = {{}}
for folder in Path(sys.argv[1]).glob("exports/*"):
    for number, code in enumerate(re.findall("```python(.*?)```", (folder / "README.md").read_text(), re.S)):
        exec(code, names := {{"FOLDER": str(folder), "notes": {NOTES!r}}})
        result = names.get("vectors", names.get("states"))
        found[f"{{folder.name}} {{number}}"] = torch.as_tensor(result).detach().contiguous()
save_file(found, sys.argv[1] + "/found")
"""


@pytest.mark.slow
def test_stock_libraries_give_our_vectors_or_the_export_says_why_not(tmp_path, capsys):
    models = {name: tiny_dual(max_length=1024, attention=name) for name in ("dense", "bigbird")}
    models["plain"] = tiny_notes(1024, "dense")
    for name, model in models.items():
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        checkpoints.save(model.eval(), tmp_path / name, name)
        assert main(["export", str(tmp_path / name), str(tmp_path / "exports" / name)]) == 0
        for said in (capsys.readouterr().out, (tmp_path / "exports" / name / "README.md").read_text()):
            assert bool(re.search("only for notes of up to 704 tokens.*BigBird", said)) == (name == "bigbird")
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], check=True)

    found = load_file(tmp_path / "found")
    assert len(found) == 6
    for key, theirs in found.items():
        model = models[key.split()[0]]
        notes = [checkpoints.note_encoder(model).tokenize(note) for note in NOTES]
        ours = cls_states(model, notes, 2000) if "plain" in key else model.note_vectors(notes, 2000)
        agrees = ((ours - theirs).abs().amax(1) < 1e-4).tolist()
        assert agrees == [True, True, "bigbird" not in key], key


@pytest.mark.parametrize(
    ("source", "message"),
    [("codes", "give a pretrained note"), ("notes", "not empty"), ("gone", "no readable")],
)
def test_what_cannot_be_exported_is_named(tmp_path, capsys, source, message):
    checkpoints.save(tiny_codes(), tmp_path / "codes", "code_encoder")
    checkpoints.save(tiny_notes(), tmp_path / "notes", "notelm_4k")
    assert main(["export", str(tmp_path / source), str(tmp_path)]) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["", "export", "../link/export"])
def test_the_checkpoints_own_folder_is_refused(tmp_path, capsys, name):
    checkpoints.save(tiny_notes(), stage := tmp_path / "stage", "notelm_4k")
    (tmp_path / "link").symlink_to(stage)
    before = set(stage.rglob("*"))
    assert main(["export", str(stage), str(stage / name)]) == 1
    assert "own folder" in capsys.readouterr().err and set(stage.rglob("*")) == before


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("failing", ["opening", "model.safetensors", "tokenizer.json"])
def test_a_full_disk_is_one_line_and_the_retry_works(tmp_path, capsys, monkeypatch, failing, is_new):
    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    checkpoints.save(model := tiny_dual(), stage := tmp_path / "stage", "notecontrast_4k")
    complete, out = tmp_path / "complete", tmp_path / "out"
    assert main(["export", str(stage), str(complete)]) == 0
    capsys.readouterr()
    if not is_new:
        out.mkdir()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        if failing == "tokenizer.json":  # it is smaller than the weights, which come first
            patch.setattr(checkpoints, "load", lambda *_: model)
            patch.setattr("transformers.PreTrainedModel.save_pretrained", lambda *_: None)
        most_bytes = 100 if failing == "opening" else (complete / failing).stat().st_size - 1
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        try:
            status = main(["export", str(stage), str(out)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    [line] = capsys.readouterr().err.splitlines()
    assert status == 1 and "File too large" in line
    if is_new:
        assert not out.exists()
    else:
        assert not list(out.iterdir())
    assert main(["export", str(stage), str(out)]) == 0 and contents(out) == contents(complete)
