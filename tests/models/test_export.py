"""The note encoder under the stock libraries."""

import re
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
for folder in Path(sys.argv[1]).glob("*/export"):
    for number, code in enumerate(re.findall("```python(.*?)```", (folder / "README.md").read_text(), re.S)):
        exec(code, names := {{"FOLDER": str(folder), "notes": {NOTES!r}}})
        result = names.get("vectors", names.get("states"))
        found[f"{{folder.parent.name}} {{number}}"] = torch.as_tensor(result).detach().contiguous()
save_file(found, sys.argv[1] + "/found")
"""


def test_stock_libraries_give_our_vectors_or_the_export_says_why_not(tmp_path, capsys):
    models = {name: tiny_dual(max_length=1024, attention=name) for name in ("dense", "bigbird")}
    models["plain"] = tiny_notes(1024, "dense")
    for name, model in models.items():
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        checkpoints.save(model.eval(), tmp_path / name, name)
        assert main(["export", str(tmp_path / name), str(tmp_path / name / "export")]) == 0
        for said in (capsys.readouterr().out, (tmp_path / name / "export" / "README.md").read_text()):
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
