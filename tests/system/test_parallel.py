"""Two CPU ranks under torchrun, against one process."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CODES, random_note, run_in_process, schedule, tiny_dual, tiny_notes, with_test_helpers
from findings import FINDINGS, matching
from lone_stage import progress_log
from safetensors.torch import load_file, save_file
from scipy.sparse import csr_array

from nclib import params
from nclib.cli import main
from nclib.coder.catalogue import Catalogue
from nclib.errors import UserError
from nclib.models.heads.label_attention import LabelAttender
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.objectives.contrastive import Contrastive
from nclib.objectives.masked_lm import MaskedLM
from nclib.objectives.multilabel import MultiLabel
from nclib.params import profiles
from nclib.silver.cloze import Cloze
from nclib.system import parallel
from nclib.train import steps
from nclib.workbook import Workbook

BUDGET = 70


def few_codes():
    """The real catalogue would take each rank longer to build than the step takes."""
    names = {
        **FINDINGS,
        "icd10cm:R50.2": "drug fever",
        "icd10cm:R31.0": "gross blood",
        "icd10cm:R05": "cough",
    }
    codes = pd.DataFrame({"description": names, "names": {label: [name] for label, name in names.items()}})
    return Catalogue(codes.assign(training_notes=np.where(codes.index.isin(FINDINGS), 2, 0), form_rate=0.0))


def step_results():
    """Of one step of each objective: gradients, losses and tokens. Also this rank's number of chunks."""
    dual = tiny_dual()
    first_batch = next(steps.batches(7, 7, seed=0))
    notes = [
        random_note(dual.notes, index + (49 if index in first_batch.indices[::2] else 9), index)
        for index in range(7)
    ]
    # Equal code sets, so that there are false negatives across ranks.
    code_sets = [dual.codes.vocabulary.encounter([CODES[index % 3]]) for index in range(7)]
    head, targets = PromptHead(tiny_notes(), ["Fever", "Cough"], "linear"), np.eye(7, 2, dtype=bool)
    attender, token_ids = LabelAttender(tiny_notes(), 2, segment=16), [note.ids[1:-1] for note in notes]
    own, asking = [np.array([index % 3]) for index in range(14)], params.Cloze(slots=2, sentences=3)
    named = pd.DataFrame({"description": ["Fever", "Cough", "Gout"], "notes": [3, 2, 1]})
    objectives = {
        "words": MaskedLM(tiny_notes(), notes, 0.2, BUDGET),
        "pairs": Contrastive(dual, notes, code_sets, 7, BUDGET, 0.2),
        "descriptions": Contrastive(tiny_dual(), notes, code_sets, 7, BUDGET),
        "prompts": MultiLabel(head, notes, targets, BUDGET),
        "spans": matching(few_codes(), 7, BUDGET),
        "sentences": Contrastive(tiny_dual(), notes * 2, code_sets * 2, 7, BUDGET, None, 7, 3),
        "clozes": Cloze(Reranker(tiny_notes(), "linear"), notes * 2, own, own, named, asking, BUDGET, 7),
        "labels": MultiLabel(attender, token_ids, csr_array(targets), BUDGET, sums_labels=True),
    }
    results, plan = {}, schedule(1, 7, accumulate=2)
    for kind, objective in objectives.items():
        values = steps.Steps(
            objective, steps.optimizer_for(objective.model, plan, {}), plan, 0
        ).backpropagate(1)
        values |= {name: p.grad for name, p in objective.model.named_parameters() if p.grad is not None}
        results |= {f"{kind} {name}": value for name, value in values.items()}
    mined = matching(few_codes(), 40, BUDGET, extra=["", "..."]).mined  # three batches, for two ranks
    results |= {f"mined {name}": torch.tensor(np.concatenate(rows)) for name, rows in vars(mined).items()}
    return results | {"chunks": torch.tensor(len(objectives["words"].prepare(first_batch)))}


@pytest.mark.slow
def test_two_processes_have_the_gradients_of_one(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [*torchrun, "--nproc-per-node", "2", __file__, tmp_path], env=with_test_helpers(), check=True
    )
    alone, ranks = step_results(), [load_file(tmp_path / str(rank)) for rank in (0, 1)]
    assert len({results.pop("chunks").item() for results in ranks}) == 2 and alone.pop("chunks")
    # The gradients are clipped, so it is their norm before that which would show a factor of two.
    assert {"pairs gradient_norm", "pairs log_scale", "pairs log_variances"} <= set(alone)
    torch.testing.assert_close(ranks[0], ranks[1], atol=0, rtol=0)
    torch.testing.assert_close(ranks[0], alone, atol=1e-5, rtol=1e-3)


@pytest.mark.slow
def test_a_notebook_on_two_ranks_trains_as_on_one(tmp_path):
    settings = [
        "backbone.dropout=0",
        "code_encoder.dropout=0",
        "code_encoder.attention_dropout=0",
        "compute.device=cpu",
    ]
    run_in_process("smoke", tmp_path / "one", *settings, until="03")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    one = run_in_process("smoke", tmp_path / "one", *settings, until="04")
    (tmp_path / "two" / "notebooks").mkdir()
    for name in ("00_overview", "01_data", "02_code_encoder", "03_note_lm"):
        (tmp_path / "two" / "notebooks" / f"{name}.ipynb").touch()
    options = [part for setting in [*settings, "compute.processes=2"] for part in ("--set", setting)]
    assert main(["run", "smoke", "--out", str(tmp_path / "two"), "--until", "04", *options]) == 0

    two = Workbook.open(tmp_path / "two" / "params.yaml")
    for ours, theirs in [
        (one.notecontrast_4k, two.notecontrast_4k),
        (one.notecontrast_8k, two.notecontrast_8k),
    ]:
        assert (theirs.facts["processes"], theirs.facts["tokens"]) == (2, ours.facts["tokens"])
        pd.testing.assert_frame_equal(theirs.history, ours.history, rtol=1e-3)
        weights = [load_file(stage.folder / "model.safetensors") for stage in (ours, theirs)]
        torch.testing.assert_close(*weights, atol=2e-5, rtol=0)
        assert {path.name for path in theirs.folder.iterdir()} == {
            path.name for path in ours.folder.iterdir()
        }
    assert progress_log(tmp_path / "two").count("notecontrast_4k: started") == 1


def test_a_batch_too_small_to_share_is_refused(monkeypatch):
    monkeypatch.setattr(parallel, "world_size", lambda: 8)
    settings = profiles.load("smoke").note_lm
    with pytest.raises(UserError, match=r"note_lm\.batch_size"):
        steps.Steps(MaskedLM(tiny_notes(), [None] * 20, 0.2, 100), None, settings, 0)


if __name__ == "__main__":
    save_file(step_results(), Path(sys.argv[1]) / str(parallel.rank()))
