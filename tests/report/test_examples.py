"""The notebooks' examples give sensible answers: on a miniature of the demo, and on the demo if it has run.

The miniature has the demo's simulated cohort and stages. Its backbone is untrained, has whole words for its
tokens, and pools by the mean, so that it learns in seconds. A code's first letter gives its body system, of
which the cohort has a dozen. So small a model finds the system, and test_shipped asks for the very codes.
"""

import re

import pytest
import torch
from conftest import run_cells, run_in_process
from drawn_spaces import without_umap
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

from nclib import params
from nclib.coder import note_box
from nclib.data import cohort
from nclib.workbook import Workbook

pytestmark = pytest.mark.slow

MINIATURE = [
    *["tasks=full", "data.patients=1000", "data.dev_share=0.1", "backbone.layers=1", "embeddings.codes=40"],
    "code_encoder={layers: 1, width: 64, min_count: 5, steps: 200, batch_size: 32, learning_rate: 5e-3}",
    "note_lm={max_length: 128, head_steps: 1, dev_notes: 4, steps: 1, warmup_steps: 0, evaluations: 1}",
    "contrastive_4k={pooling: mean, steps: 160, learning_rate: 5e-3, evaluations: 1}",
    "contrastive_8k={max_length: 256, steps: 1, warmup_steps: 0, evaluations: 1}",
    "descriptions={learning_rate: 1e-3, evaluations: 1}",
    "compute.precision=fp32",  # the same on every CPU, and at this size the faster
]


def word_backbone(folder):
    cohort.prepare(params.Data(format="simulated", patients=300), folder / "sample")
    words = re.findall("[a-z]+", " ".join(cohort.read(folder / "sample", "notes")["text"]).lower())
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(words))]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    BertForMaskedLM(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module", params=["miniature", "demo"])
def run(request, tmp_path_factory):
    """A function that runs a notebook on the run, and returns its names."""
    if request.param == "demo":
        workbook = Workbook.open("demo")
        if not all(stage.done for stage in workbook.stages()):
            pytest.skip("needs `make demo` to have run")
    else:
        backbone = f"backbone.name={word_backbone(tmp_path_factory.mktemp('backbone'))}"
        workbook = run_in_process("demo", tmp_path_factory.mktemp("run"), backbone, *MINIATURE, until="05")
    with without_umap():
        yield lambda notebook: run_cells(notebook, params_path=workbook.params.out / "params.yaml")


def mostly(answers):
    return sum(map(bool, answers)) > len(answers) / 2


def test_the_explorers_three_questions(run):
    names = run("09_embeddings")
    for side in ("code space", "text space"):
        assert mostly(names["near_codes"][side]["code"].str.startswith("J")), side
    notes, guesses = names["near_notes"], names["expected"]["code"]
    assert names["lungs"] == ["J44.9", "J18.9"] and mostly(notes["billed"])
    assert notes["text"].is_unique and notes["text"].str.len().min() > 150
    assert guesses[:3].str.match("I|Z79.01").all() and "I48.91" not in set(guesses)  # Z79.01: anticoagulants


def test_the_searches_of_the_vectors(run):
    names = run("13_use_embeddings")
    assert mostly(names["near_codes"].index.str.startswith("I"))
    billed, dev = names["sample"].codes.explode("icd10"), names["data"].tokens.index.set_index("note_id")
    respiratory = billed["encounter_id"][billed["icd10"].str.startswith("J", na=False)]
    assert mostly(dev["encounter_id"][names["nearest"].index].isin(respiratory))
    first, *others = (set(codes.split()) for codes in names["listed"][names["similar"].index])
    assert all(first & other for other in others)


@pytest.mark.parametrize("run", ["demo"], indirect=True)  # a coder needs a pretrained backbone
def test_the_coded_note(run):
    names = run("10_code_notes")
    marked = re.findall(r"<sup><b>(.*?)</b>", note_box.answer(names["coder"], names["note"]))
    assert set(marked) == {"401.9", "427.31", "486", "584.9"}  # and not the diabetes that it denies
