"""The stages that give the task full its candidates: span matching, ridge, or a file."""

import json
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from nclib.coder import candidates
from nclib.data.sources import archive
from nclib.params import Matching, Params
from nclib.stages import Stage, digest
from nclib.workbook.finetunings import FIRST_STAGE, MATCHER

NOTEBOOK = "06_retriever"


class RetrieverStages:
    def __init__(
        self,
        params: Params,
        stage: Callable[..., Stage],
        inputs: Sequence[Stage],
        starts: Mapping[str, Stage],
        is_planned: bool,
    ) -> None:
        self._params, self._stage, self._inputs, self._starts = params, stage, inputs, starts
        self._is_planned, retriever = is_planned, params.retriever
        self.matches_spans = is_planned and retriever.method == "spans" and not retriever.candidates_path
        self.matcher = self._matcher(MATCHER, params.matching)
        self.ablations = {
            name: self._matcher(f"ablations/{name}", params.ablation(name))
            for name in (params.ablations if self.matches_spans else ())
        }
        for ablation in self.ablations.values():  # it also ranks dev
            ablation.settings |= self._ranking()
        self.candidates = self._first_stage()

    def stages(self) -> list[Stage]:
        if self.matches_spans:
            return [self.matcher, self.candidates, *self.ablations.values()]
        return [self.candidates] if self._is_planned else []

    def ablation(self) -> pd.DataFrame:
        """Dev's scores, a row for each change: first those to the ranking, then the params' `ablations`."""
        rows = pd.read_csv(self.candidates.require() / "ablation.csv", index_col="change")
        for name, stage in self.ablations.items():
            changes = self._params.ablation(name).model_dump(include=set(self._params.ablations[name]))
            title = ", ".join(f"matching.{key}: {json.dumps(value)}" for key, value in changes.items())
            rows.loc[title.replace('"', "") or name] = pd.Series(stage.facts["dev"])
        return rows

    def _make(self, name: str, notebook: str, settings: dict, *needs: Stage) -> Stage:
        seed = self._params.pretraining_seed
        return self._stage(f"full/{name}", notebook, settings, *self._inputs, *needs, seed=seed)

    def _matcher(self, name: str, matching: Matching) -> Stage:
        if matching.start == "backbone":
            return self._make(
                name, NOTEBOOK, matching.settings() | {"backbone": self._params.backbone.settings()}
            )
        return self._make(name, NOTEBOOK, matching.settings(), self._starts[matching.start])

    def _ranking(self) -> dict:
        return self._params.retriever.model_dump(include={"candidates", "denied"})

    def _first_stage(self) -> Stage:
        """A file of candidates is read in 01_data, so that what is wrong with it shows before training."""
        retriever = self._params.retriever
        if self.matches_spans:
            return self._make(FIRST_STAGE, NOTEBOOK, self._ranking(), self.matcher)
        if retriever.candidates_path is None or not self._is_planned:
            return self._make(
                FIRST_STAGE, NOTEBOOK, retriever.model_dump(include={"candidates", "terms", "folds"})
            )
        stage = self._make(FIRST_STAGE, "01_data", {"candidates": retriever.candidates})
        stage.source_digest = digest(set(map(archive.holder, candidates.find(retriever.candidates_path))))
        return stage
