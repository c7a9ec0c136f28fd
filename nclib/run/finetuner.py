"""What 07_finetune keeps out of sight: the grid, saving, the re-rankers, their blends, the baseline."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nclib.coder import blending
from nclib.coder.index import Index
from nclib.coder.retriever import Retriever
from nclib.data import cohort, shards, tasks
from nclib.data.tasks import Task
from nclib.evaluation import metrics, results
from nclib.evaluation.rankings import Ranking
from nclib.models import backbones, checkpoints
from nclib.models.devices import place
from nclib.models.heads import Head
from nclib.models.heads.label_attention import LabelAttender
from nclib.models.heads.reranker import Reranker
from nclib.objectives.multilabel import MultiLabel, Reranking
from nclib.params import OPEN
from nclib.stages import Stage
from nclib.train import loop
from nclib.train.loop import Fit
from nclib.workbook import Workbook
from nclib.workbook.finetunings import Finetuning, Search

Train = Callable[[Finetuning], tuple[Head, Fit | None]]  # no fit for a model that stays untrained


class Finetuner:
    def __init__(self, workbook: Workbook, seed: int) -> None:
        self.workbook, self.seed, self.params = workbook, seed, workbook.params
        self._budget = self.params.compute.token_budget
        self.tokens = shards.Shards.open(workbook.tokens.require())
        self.tasks = tasks.read(workbook.data.require(), self.tokens.index, self.params, workbook.labels)

    def complete(self, finetuning: Finetuning, train: Train) -> None:
        """Train a model unless it is done, through its grid if it has one, and save it with its scores."""
        stage, task, search = finetuning.stage, self.tasks[finetuning.task], finetuning.search
        winner = self._search(search, train) if search and finetuning.searches else None
        if stage.done:
            return
        folder = stage.start()
        if winner:
            model = place(checkpoints.load(winner.folder, winner.model), self.params.compute)
            fit: Fit | None = Fit(winner.history, winner.facts)
        else:
            model, fit = train(finetuning)
        objectives = {split: self._objective(model, task, split) for split in results.HELD_OUT}
        scores: dict[str, Any] = {split: objective.predict() for split, objective in objectives.items()}
        if fit is None:
            on_dev = metrics.dev_metrics(task.gold("dev"), scores["dev"])
            fit = Fit(None, {"epochs": 0} | {f"dev_{name}": value for name, value in on_dev.items()})
        if task.is_open:  # candidates past `rerank.depth` follow in their old order
            scores = {s: self._candidates(s).with_head(self._asked(s).rescored(scores[s])) for s in scores}
        self._save(stage, folder, model, task, scores, fit)

    def train_reranker(self, finetuning: Finetuning) -> tuple[Head, Fit]:
        """Fine-tune a re-ranker on the retriever's candidates."""
        schedule, task, rerank = finetuning.chosen_schedule, self.tasks[finetuning.task], self.params.rerank
        start = checkpoints.load(finetuning.base.folder, finetuning.base.model)
        torch.manual_seed(self.seed)
        model = Reranker(checkpoints.note_encoder(start), rerank.head, rerank.slots, rerank.name_words)
        place(model, self.params.compute).take_head(start)
        train, dev, asked = *(self._objective(model, task, s) for s in ("train", "dev")), self._asked("dev")

        def evaluate() -> dict[str, float]:
            return metrics.dev_metrics(*asked.rescored(dev.predict()).matrices(task.positives["dev"]))

        return model, loop.fit(train, schedule, self.seed, evaluate, highest="auc", stage=finetuning.stage)

    def blend(self, stage: Stage, reranking: Finetuning) -> None:
        """Add a re-ranker's scores to the retriever's, with the weights that dev chooses."""
        folder, task, both = stage.start(), self.tasks[reranking.task], {}
        for split in results.HELD_OUT:
            first, reranked = self._candidates(split), Ranking.read(reranking.stage.folder, task, split)
            both[split] = first, blending.reranker_logits(first, reranked, self.params.rerank.depth)
        demotions, least = self._demotions
        blend, gain = blending.fit(*both["dev"], task.positives["dev"], demotions.get("dev"))
        rankings = {split: blend.rerank(*both[split], demotions.get(split)) for split in both}
        threshold = results.save_scores(folder, task, rankings, least)
        threshold = threshold if blend.reranker else self.workbook.candidates.facts["threshold"]
        stage.finish(mix=asdict(blend), **gain, threshold=threshold)

    def train_label_attention(self, task_name: str, stage: Stage) -> None:
        """Train the baseline from the plain backbone, and save it with its scores."""
        folder, task, params = stage.start(), self.tasks[task_name], self.params
        counts, settings = task.learnable["training_notes"].to_numpy(), params.label_attention
        torch.manual_seed(self.seed)
        model = LabelAttender(backbones.load(params.backbone)[0], len(counts), settings.segment)
        place(model, params.compute).start_from_rates(counts / len(task.notes["train"]))
        attending = partial(MultiLabel, model, token_budget=self._budget, sums_labels=True)
        train, dev, test = (
            attending(shards.TokenIds(self.tokens, task.rows(split)), task.positives[split][:, : len(counts)])
            for split in tasks.SPLITS
        )

        def evaluate() -> dict[str, float]:
            return metrics.dev_metrics(task.gold("dev")[:, : len(counts)], dev.predict())

        rates = {"head": settings.head_rate_factor}
        fit = loop.fit(train, settings, self.seed, evaluate, highest="auc", rate_factors=rates, stage=stage)
        scores: dict[str, Any] = {"dev": dev.predict(), "test": test.predict()}
        if task.is_open:
            best = partial(Ranking.of_best, task.labels.index, depth=params.retriever.candidates)
            scores = {split: best(logits) for split, logits in scores.items()}
        self._save(stage, folder, model, task, scores, fit)

    def _search(self, search: Search, train: Train) -> Stage:
        """Train each point of a grid that is not done, and return the stage of the best."""
        for trial in (trial for trial in search.trials if not trial.stage.done):
            folder = trial.stage.start()
            model, fit = train(trial)
            assert fit
            checkpoints.save(model, folder, trial.model)
            trial.stage.finish(fit.history, **fit.facts)
        if not search.stage.done:
            search.choose()
        return search.best.stage

    def _save(self, stage: Stage, folder: Path, model: Head, task: Task, scores: dict, fit: Fit) -> None:
        threshold = results.save_scores(folder, task, scores)
        checkpoints.save(model, folder, stage.model, list(task.learnable.index), threshold)
        stage.finish(fit.history, **fit.facts, threshold=threshold)

    @cached_property
    def _demotions(self) -> tuple[dict[str, np.ndarray], float]:
        """Return which of dev's and test's candidates were demoted as negated, and the threshold's floor.

        A stored ranking has only scores, so the span matcher reads these notes again.
        """
        workbook, task, found = self.workbook, self.tasks[OPEN], {}
        if not workbook.retriever.matches_spans:
            return {}, -np.inf
        index = Index.read(workbook.retriever.matcher.folder, self.params.compute)
        retriever = Retriever(index, task, self.params.retriever, self.seed)
        for split in results.HELD_OUT:
            texts = cohort.texts(workbook.data.folder, task.notes[split]["note_id"], lines=True).tolist()
            found[split] = retriever.demotions(retriever.shortlists(texts), self._candidates(split))
        return found, retriever.least_threshold

    def _candidates(self, split: str) -> Ranking:
        return Ranking.read(self.workbook.candidates.folder, self.tasks[OPEN], split)

    def _asked(self, split: str) -> Ranking:
        return self._candidates(split).head(self.params.rerank.depth)

    def _objective(self, model: Head, task: Task, split: str) -> MultiLabel:
        notes, budget = shards.Notes(self.tokens, task.rows(split), model.encoder), self._budget
        if not isinstance(model, Reranker):
            return MultiLabel(model, notes, task.gold(split), budget)
        asked = self._asked(split)
        gold = asked.hits(task.positives[split])
        return Reranking(model, notes, asked.places, asked.descriptions(task), gold, budget, self.seed)
