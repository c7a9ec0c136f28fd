"""The stages that give the task full its candidates: from the span matcher, from ridge, or from a file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nclib.coder import MATCHER, candidates
from nclib.coder.text.language import Language
from nclib.data import terms
from nclib.data.sources import archive
from nclib.evaluation import RETRIEVER
from nclib.params import OPEN, Matching, Params, trees
from nclib.stages import Stage, Training
from nclib.system import spreadsheets
from nclib.system.digests import digest

if TYPE_CHECKING:
    from nclib.workbook import Workbook

NOTEBOOK = "06_retriever"


def matcher_settings(params: Params, matching: Matching, is_planned: bool) -> dict[str, Any]:
    """Return what decides a span matcher and its names. Check now the files and words that it will read."""
    if not is_planned:
        return matching.settings()
    Language.of(params.data.language, params.wording)
    for path in matching.names_path:
        terms.check(path)
    names = {"names_digest": digest(matching.names_path)} if matching.names_path else {}
    wording = {"wording": words} if (words := params.wording.settings()) else {}
    return matching.settings() | names | wording


class RetrieverStages:
    def __init__(self, workbook: "Workbook", labels: Stage) -> None:
        self._workbook, self._params = workbook, workbook.params
        self._inputs, params = (workbook.data, workbook.tokens, labels), workbook.params
        self.is_planned, retriever = OPEN in workbook.tasks, params.retriever
        self.matches_spans = self.is_planned and retriever.method == "spans" and not retriever.candidates_path
        ranking = retriever.model_dump(include={"candidates", "denied"})
        self.matcher = self._matcher(MATCHER, params.matching)
        self.ablations = {  # each also ranks dev
            name: self._matcher(f"ablations/{name}", params.ablation(name), **ranking)
            for name in (params.ablations if self.matches_spans else ())
        }
        self.candidates = self._candidates(ranking, retriever.candidates_path if self.is_planned else None)

    def stages(self) -> list[Stage]:
        if self.matches_spans:
            return [self.matcher, self.candidates, *self.ablations.values()]
        return [self.candidates] if self.is_planned else []

    def ablation(self) -> pd.DataFrame:
        """Return dev's scores, a row for each change to the ranking and then for each of `ablations`."""
        rows = spreadsheets.read(self.candidates.require() / "ablation.csv", index_col="change")
        for name, stage in self.ablations.items():
            changes = self._params.ablation(name).model_dump(
                mode="json", include=set(self._params.ablations[name])
            )
            title = ", ".join(
                f"matching.{key}: {json.dumps(value)}"
                for key, value in trees.without_folders(changes).items()
            )
            rows.loc[title.replace('"', "") or name] = pd.Series(stage.facts["dev"])
        return rows

    def _stage(self, name: str, settings: dict, *needs: Stage, job: str = NOTEBOOK, **about: Any) -> Stage:
        about["seed"] = self._params.pretraining_seed
        return self._workbook.stage(f"{OPEN}/{name}", job, settings, *self._inputs, *needs, **about)

    def _candidates(self, ranking: dict, path: Path | None) -> Stage:
        if self.matches_spans:
            return self._stage(RETRIEVER, ranking, self.matcher, task=OPEN, section="retriever")
        settings = self._params.retriever.model_dump(include={"candidates"})
        if path:  # it is read in 01_data, so that what is wrong with it shows before any training
            source = digest(set(map(archive.holder, candidates.find(path))))
            return self._stage(RETRIEVER, settings, job="01_data", task=OPEN, source_digest=source)
        settings |= self._params.retriever.model_dump(include={"terms", "folds"})
        return self._stage(RETRIEVER, settings, task=OPEN, section="retriever")

    def _matcher(self, name: str, matching: Matching, **more: Any) -> Stage:
        settings = matcher_settings(self._params, matching, self.matches_spans) | more
        training = Training(matching, "spans")
        if matching.start == "backbone":
            settings["backbone"] = self._params.backbone.settings()
            return self._stage(name, settings, training=training)
        return self._stage(name, settings, self._workbook.pretrained[matching.start], training=training)
