"""Are the aligned code vectors worth keeping as a head? python benchmarks/code_vector_head.py PARAMS_YAML

The paper's head throws them away. This one scores a label by its vector's cosine with the note's. It is
fine-tuned on `top50` by the run's own schedule, from several starts, and scored on dev. Nothing is stored.
"""

import sys

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib import NoteContrast
from nclib.data.tasks import Task
from nclib.embed.no_head import Space
from nclib.evaluation.metrics import dev_metrics
from nclib.models import checkpoints
from nclib.models.devices import place
from nclib.models.dual_encoder import DualEncoder, MeanPooling, pooled
from nclib.models.heads import Head
from nclib.models.packing import Pack
from nclib.objectives.multilabel import MultiLabel
from nclib.system.logs import silent
from nclib.train import loop
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

ALIGNED = "notecontrast_8k_icd"
SCALE = 20  # logits for each unit of cosine
STARTS = {  # the model, and whether the labels keep its vectors
    "aligned, with its code vectors": (ALIGNED, True),
    "aligned, with random vectors": (ALIGNED, False),
    "NoteLM, with its vectors of the titles": ("notelm_4k", True),
}


class CodeVectors(Head):
    def __init__(self, start: nn.Module, vectors: np.ndarray, rates: np.ndarray) -> None:
        super().__init__(checkpoints.note_encoder(start))
        is_aligned = isinstance(start, DualEncoder)
        self.pooling = start.note_pooling if is_aligned else MeanPooling()
        self.projection = start.note_projection if is_aligned else nn.Identity()
        self.vectors = nn.Parameter(torch.tensor(vectors).float())  # [labels, width]
        self.bias = nn.Parameter(torch.tensor(rates).float().logit())

    def forward(self, pack: Pack) -> Tensor:
        notes = self.projection(pooled(self.encoder, pack, self.pooling, np.zeros(0, int))[0])
        cosines = F.normalize(notes) @ F.normalize(self.vectors).T
        return SCALE * (cosines - cosines.mean(1, keepdim=True)) + self.bias


def trained(workbook: Workbook, task: Task, name: str, keeps_vectors: bool) -> dict[str, float]:
    params, data = workbook.params, Prepared(workbook)
    start = NoteContrast.load(workbook.stage(name).require(), params.compute, silent)
    vectors = Space(start, data.icd9_mapping).of_labels(task.labels["description"])
    if not keeps_vectors:
        vectors = np.random.default_rng(0).normal(size=vectors.shape) / np.sqrt(vectors.shape[1])
    head = place(CodeVectors(start.model, vectors, task.gold("train").mean(0)), params.compute)
    train, dev = (
        MultiLabel(head, data.notes(task, split, head.encoder), task.gold(split), params.compute.token_budget)
        for split in ("train", "dev")
    )
    loop.fit(train, params.finetune, params.seeds[0])
    return dev_metrics(task.gold("dev"), dev.predict())


if __name__ == "__main__":
    workbook = Workbook.open(sys.argv[1])
    top50 = Prepared(workbook).task("top50")
    rows = {title: trained(workbook, top50, *start) for title, start in STARTS.items()}
    print(f"Dev of top50 after {workbook.params.finetune.steps} steps ({workbook.data_name})")
    print(pd.DataFrame(rows).T.round(3))
