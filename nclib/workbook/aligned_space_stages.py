"""The stages that code with no head, and the plain backbone's baseline for retrieval."""

from itertools import product
from typing import TYPE_CHECKING, Any

from nclib.params import OPEN
from nclib.stages import Stage

if TYPE_CHECKING:
    from nclib.workbook import Workbook

NOTEBOOK = "16_aligned_space"


class AlignedSpaceStages:
    def __init__(self, workbook: "Workbook") -> None:
        params = workbook.params
        is_planned = workbook.tasks and not workbook.is_coder_alone
        self.starts = [workbook.start(model) for model in params.aligned_space.models if is_planned]
        about: dict[str, Any] = {"section": "aligned_space", "reads_notes": True}
        self.scorers: dict[tuple[str, Stage], list[Stage]] = {  # for a task and a model, each seed's
            (task, start): [
                workbook.scorer(task, f"{start.name}_no_head", NOTEBOOK, seed, {}, start, **about)
                for seed in params.seeds
            ]
            for task, start in product(workbook.tasks, self.starts)
            if task != OPEN
        }
        self.baseline: list[Stage] = []  # one stage, or none
        if workbook.backbone in self.starts:  # it is asked about the code sets of the same vocabulary
            needs = workbook.backbone, workbook.data, workbook.code_encoder
            about["seed"] = params.pretraining_seed
            self.baseline = [workbook.stage("retrieval/backbone", NOTEBOOK, {}, *needs, **about)]

    def stages(self) -> list[Stage]:
        return [stage for seeds in self.scorers.values() for stage in seeds] + self.baseline
