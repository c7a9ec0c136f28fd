"""`embed patients` builds the tokens that training built, from the same table."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import run_cells, run_in_process, tiny_notes

from nclib import NoteContrast
from nclib.data.sequences import Icd9Mapping
from nclib.embed import embedding
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.store import migrate

pytestmark = pytest.mark.slow

ICD9 = ["4019", "4280", "25000", "486", "5849"]


def profile(folder, **changes):
    """Write codes whose patients have long histories, encounters within others, and undated ones."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(24):
        for encounter in range(6):
            date = "" if patient == 0 or (patient, encounter) == (1, 0) else f"2020-01-0{rng.integers(1, 4)}"
            codes = rng.choice(ICD9, rng.integers(1, 4), replace=False)
            rows += [(f"p{patient}", f"e{patient}_{encounter}", code, "icd9cm", date) for code in codes]
    (folder / "export").mkdir()
    table = pd.DataFrame(rows, columns=["patient_id", "encounter_id", "code", "system", "date"])
    table.to_csv(folder / "export" / "codes.csv", index=False)
    lines = [f"{code} K{number}{choice} 10000" for number, code in enumerate(ICD9, 55) for choice in (0, 1)]
    (folder / "gem.txt").write_text("\n".join(lines))
    data = {"format": "tables", "path": f"{folder}/export", "seed": 5, "gem_path": f"{folder}/gem.txt"}
    values = {"extends": "smoke", "seeds": [7], "data": data, "code_encoder": {"max_length": 9, "steps": 1}}
    (path := folder / "own.yaml").write_text(yaml.safe_dump(values | changes))
    return path


def embedded_tokens(stage, table, lines):
    model, found = NoteContrast.load(stage, report=lines.append), []
    model._vectors = lambda encoder, tokens: found.extend(tokens) or [None] * len(tokens)
    return dict(zip(model.embed_patients(table)["id"], found, strict=True))


def assert_as_in_training(stage, table, trained):
    lines = []
    embedded, views = embedded_tokens(stage, table, lines), trained["train"]
    assert len(views.patients) > 10 and not [line for line in lines if "neither" in line]
    for patient, rows in views.patients.items():
        theirs = views[views.views.index((rows[0], rows[-1] + 1, views.encounters[rows].max()))]
        for field in ("ids", "days", "current"):
            np.testing.assert_array_equal(getattr(embedded[patient], field), getattr(theirs, field))


def train(path, out, *settings):
    """Return the variables of 02_code_encoder, with every encounter as the current one of some view."""
    run_in_process(path, out, "code_encoder.sequences_per_patient=9", *settings, until="01")
    return run_cells("02_code_encoder", params_path=out / "params.yaml")


def test_a_stage_that_is_copied_away_alone_prepares_histories_as_training_did(tmp_path):
    table = tmp_path / "export" / "codes.csv"
    other = [f"data.histories.{key}" for key in ("format=tables", f"path={table}", "seed=3")]
    trained = train(profile(tmp_path), run := tmp_path / "run", *other)
    encoder = checkpoints.load(run / "code_encoder", "code_encoder")
    checkpoints.save(DualEncoder(tiny_notes(), encoder), alone := tmp_path / "alone", "notecontrast_4k")
    shutil.rmtree(run)
    (tmp_path / "gem.txt").unlink()
    assert_as_in_training(alone, table, trained)
    next(alone.glob("gem_*.txt")).unlink()
    with pytest.raises(UserError, match=r"gem_\w+\.txt is missing"):
        NoteContrast.load(alone)


def test_a_checkpoint_that_does_not_say_is_read_with_its_run_or_says_that_it_guesses(tmp_path, monkeypatch):
    describe = checkpoints._describe_codes
    monkeypatch.setattr(
        checkpoints,
        "_describe_codes",
        lambda encoder: {key: describe(encoder)[key] for key in ("kind", "config", "vocabulary")},
    )
    table, path = tmp_path / "export" / "codes.csv", profile(tmp_path)
    trained = train(path, run := tmp_path / "run")
    assert "icd9_mapping" not in json.loads((run / "code_encoder" / "checkpoint.json").read_text())["model"]
    assert_as_in_training(run / "code_encoder", table, trained)

    run_in_process(path, run, "data.seed=6", until="01")  # the code encoder is still that of seed 5
    assert_as_in_training(run / "code_encoder", table, trained)

    lines = []
    embedded_tokens(shutil.copytree(run / "code_encoder", tmp_path / "alone"), table, lines)
    assert [line for line in lines if "neither" in line and "ICD-9" in line]

    (tmp_path / "gem.txt").unlink()
    moved = run.rename(tmp_path / "moved") / "code_encoder"
    assert embedding.load_model(moved).icd9_mapping == Icd9Mapping(
        5, tmp_path / "gem.txt", keeps_retired=False
    )


def test_a_variants_mapping_is_its_own(tmp_path):
    variants = {"bundled": {"data": {"gem_path": None, "seed": 2}, "code_encoder": {"max_length": 12}}}
    run_in_process(profile(tmp_path, variants=variants), run := tmp_path / "run", until="00")
    for notebook in ("01_data", "02_code_encoder"):
        run_cells(notebook, params_path=run / "variants" / "bundled" / "params.yaml")
    of_variant = migrate.history_settings(run / "variants" / "bundled" / "code_encoder")
    assert of_variant == (12, {"seed": 2, "gem_path": None, "keeps_retired": False})
