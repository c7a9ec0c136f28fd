"""The stages that make silver pairs, and those that train the prompt head on them."""

from typing import TYPE_CHECKING

from nclib.params import CLOZE
from nclib.stages import SILVER, Stage, Training
from nclib.workbook.retriever_stages import matcher_settings

if TYPE_CHECKING:
    from nclib.workbook import Workbook

NOTEBOOK = "14_silver_pairs"


class SilverStages:
    def __init__(self, workbook: "Workbook") -> None:
        self._workbook, params = workbook, workbook.params
        self.is_planned = params.silver.enabled and bool(workbook.tasks) and not workbook.is_coder_alone
        inputs, seed = (workbook.data, workbook.tokens), params.pretraining_seed
        settings = matcher_settings(params, params.teacher, self.is_planned)
        settings["backbone"] = params.backbone.settings()
        settings["task"] = params.task.settings("labels", "rare_labels", "rare_below")
        training = Training(params.teacher, "spans")
        self.teacher = workbook.stage(
            "silver/teacher", NOTEBOOK, settings, *inputs, seed=seed, training=training
        )
        about: dict = {"seed": seed, "section": "silver", "reads_notes": True}
        self.pairs = workbook.stage(
            SILVER, NOTEBOOK, params.silver.settings("enabled"), self.teacher, **about
        )

    def stages(self) -> list[Stage]:
        return [self.teacher, self.pairs] * self.is_planned

    def cloze(self, start: Stage) -> Stage:
        """Describe the stage that puts a prompt head on a pretrained model, and trains both on the pairs."""
        params = self._workbook.params
        training = Training(params.cloze, "clozes", params.max_length(start.name))
        about: dict = {"seed": params.pretraining_seed, "training": training}
        return self._workbook.stage(
            start.name + CLOZE, "15_cloze", params.cloze.settings(), start, self.pairs, **about
        )
