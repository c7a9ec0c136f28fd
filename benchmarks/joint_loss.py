"""Does the cloze gain from a contrastive loss beside it? python benchmarks/joint_loss.py PARAMS_YAML [STEPS]

It takes a run's aligned model after its cloze, and trains it further in two ways: by the cloze alone, and by
the sum of both losses. Both get the same cloze batches, and are scored on dev. Nothing is stored.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from nclib.data import shards
from nclib.models import checkpoints
from nclib.models.devices import place
from nclib.objectives.contrastive import Contrastive
from nclib.silver.cloze import Cloze
from nclib.silver.pairs import NotesThenSentences, SilverPairs
from nclib.train import loop
from nclib.train.steps import Batch, Loss, batches
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

ALIGNED = "notecontrast_8k_icd"
SENTENCES = 64
DEV_NOTES = 100


@dataclass
class Joint:
    """Each batch of the cloze, and with it a contrastive batch of silver sentences."""

    cloze: Cloze
    contrastive: Contrastive

    def __post_init__(self) -> None:
        self.model = self.contrastive.model
        self.model.prompt = self.cloze.model  # they share the note encoder

    def __len__(self) -> int:
        return len(self.cloze)

    def prepare(self, batch: Batch) -> tuple:
        sentences = next(batches(len(self.contrastive), SENTENCES, batch.seed, skipped=batch.number))
        return self.cloze.prepare(batch), self.contrastive.prepare(sentences)

    def losses(self, prepared: tuple) -> Iterator[Loss]:
        yield from self.cloze.losses(prepared[0])
        yield from self.contrastive.losses(prepared[1])


def trained(workbook: Workbook, steps: int, is_joint: bool) -> dict[str, float]:
    params = workbook.params
    budget = workbook.params.compute.token_budget
    further = {"steps": steps, "warmup_steps": steps // 10, "evaluations": 1, "dev_notes": DEV_NOTES}
    settings = params.cloze.model_copy(update=further | {"learning_rate": params.cloze.learning_rate / 4})
    clozed = next(stage for stage in workbook.of_kind("cloze") if stage.model.base == ALIGNED)
    prompt = place(checkpoints.load(clozed.require()), params.compute)
    dual = place(checkpoints.load(workbook.stage(ALIGNED).require()), params.compute)
    dual.notes = prompt.encoder

    data = Prepared(workbook)
    tokens = data.tokens
    vocabulary = dual.codes.vocabulary
    pairs = SilverPairs.read(workbook.silver_pairs.require())
    cloze = Cloze.of_pairs(prompt, tokens, pairs, settings, budget)
    sentences, code_sets = pairs.sentence_pairs(vocabulary, params.code_encoder.max_length)
    texts = NotesThenSentences(tokens, tokens.index.index[:0].to_numpy(), sentences, dual.notes)
    joint = Joint(cloze, Contrastive(dual, texts, code_sets, SENTENCES, budget))
    loop.fit(joint if is_joint else cloze, settings, params.pretraining_seed)

    rows, dev_sets = data.pairs("dev", vocabulary)
    found = Contrastive(dual, shards.Notes(tokens, rows, dual.notes), dev_sets, SENTENCES, budget).evaluate()
    loss = Cloze.of_dev(prompt, tokens, data.task("full"), settings, budget).evaluate()["loss"]
    return {"cloze loss": loss, "recall@1": found["recall_at_1"], "recall@10": found["recall_at_10"]}


if __name__ == "__main__":
    workbook = Workbook.open(sys.argv[1])
    steps = int(sys.argv[2]) if sys.argv[2:] else 40
    rows = {"the cloze alone": trained(workbook, steps, False), "both": trained(workbook, steps, True)}
    print(f"Dev after {steps} more steps ({workbook.data_name}, model-labelled silver pairs)")
    print(pd.DataFrame(rows).T.round(4))
