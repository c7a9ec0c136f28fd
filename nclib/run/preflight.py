"""What would stop fine-tuning is tried in 01_data, before days of pretraining."""

from collections.abc import Sequence
from functools import cached_property

from nclib.models import backbones, heads
from nclib.models.encoders import NoteEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.params import OPEN
from nclib.workbook import Workbook


class Preflight:
    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook

    @cached_property
    def _backbone(self) -> NoteEncoder:
        return backbones.load(self.workbook.params.backbone)[0]

    def heads(self) -> None:
        """Check that the backbone loads, and its tokenizer suits each head. This needs no data."""
        for stage in self.workbook.labels.values():
            for head in [] if stage.done else set(stage.settings["heads"]):
                heads.build(head, self._backbone, ["a label"])

    def prompts(self, task: str, descriptions: Sequence[str]) -> None:
        """Check that the task's longest prompt leaves room for a note."""
        settings = self.workbook.labels[task].settings
        encoder = self._backbone.stretched(settings["max_length"])
        if task == OPEN:
            Reranker(encoder, "linear", settings["slots"], settings["name_words"]).names(descriptions)
        else:
            PromptHead(encoder, descriptions, "linear")
