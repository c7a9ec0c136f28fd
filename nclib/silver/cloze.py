"""The cloze: the paper's prompt, asked of each text about its own codes and a few others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from nclib import code_systems, params
from nclib.data.shards import Notes, Shards
from nclib.data.tasks import Task
from nclib.data.tokens import Tokens
from nclib.evaluation.rankings import gold_by_note
from nclib.models import devices
from nclib.models.heads import Inputs
from nclib.models.heads.prompt import Prompt
from nclib.models.heads.reranker import Reranker
from nclib.models.packing import chunks
from nclib.silver.pairs import NotesThenSentences, SilverPairs
from nclib.system import parallel
from nclib.train.steps import Batch, Loss

FREQUENCY_POWER = 0.75  # a wrong code is drawn about as often as it is right, so its name alone tells little


@dataclass
class Cloze:
    """Binary cross-entropy at each mask. The masks share one layer, so it carries over to any labels."""

    model: Reranker
    texts: Sequence[Tokens]  # whole notes, and then `sentences` sentences
    own: Sequence[np.ndarray]  # each text's codes, as places in `labels`
    of_note: Sequence[np.ndarray]  # those of the note that it is from, which are never asked as wrong
    labels: pd.DataFrame  # description, and notes: how many have it
    settings: params.Cloze
    token_budget: int
    sentences: int = 0

    @classmethod
    def of_pairs(
        cls, model: Reranker, shards: Shards, pairs: SilverPairs, settings: params.Cloze, token_budget: int
    ) -> Self:
        labels = pairs.labels()
        sentences = pairs.sentences
        of_row = pairs.codes.groupby("row")["label"].agg(list).map(labels.index.get_indexer)
        texts = NotesThenSentences(shards, of_row.index.to_numpy(), sentences["token_ids"], model.encoder)
        own = [*of_row, *map(labels.index.get_indexer, sentences["labels"])]
        of_note = [*of_row, *of_row[sentences["row"]]]
        return cls(model, texts, own, of_note, labels, settings, token_budget, len(sentences))

    @classmethod
    def of_gold(
        cls, model: Reranker, shards: Shards, task: Task, settings: params.Cloze, token_budget: int
    ) -> Self:
        """Ask the training notes about their gold codes. The short texts are the names of those codes."""
        labels = task.learnable.assign(notes=task.learnable["training_notes"])
        named = []
        for place, (label, title) in enumerate(labels["description"].items()):
            key, _, code = label.partition(":")
            names = [title, *code_systems.named(key, task.system).further_names(code)]
            named += [(place, model.encoder.token_ids(name)) for name in names]
        places, token_ids = zip(*named, strict=True)
        texts = NotesThenSentences(shards, task.rows("train"), pd.Series(token_ids), model.encoder)
        own = [*gold_by_note(task.positives["train"]), *(np.array([place]) for place in places)]
        return cls(model, texts, own, own, labels, settings, token_budget, len(places))

    @classmethod
    def of_dev(
        cls, model: Reranker, shards: Shards, task: Task, settings: params.Cloze, token_budget: int
    ) -> Self:
        """Ask a sample of the dev notes about their gold codes."""
        sample = np.random.default_rng(0).permutation(len(task.notes["dev"]))[: settings.dev_notes]
        own = [task.positives["dev"][[note]].indices for note in sample]
        labels = task.labels.assign(notes=task.labels["training_notes"].clip(lower=1))
        texts = Notes(shards, task.rows("dev")[sample], model.encoder)
        return cls(model, texts, own, own, labels, settings, token_budget)

    def __len__(self) -> int:
        return len(self.texts) - self.sentences

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.labels["notes"].to_numpy(float) ** FREQUENCY_POWER

    def question(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes that a text is asked about, shuffled, and whether each is its own."""
        own = rng.permutation(self.own[index])[: self.settings.slots // 2]
        count = self.settings.slots - len(own) if index < len(self) else self.settings.sentence_negatives
        # The smallest exponential draws, each over its weight, are a weighted sample without replacement.
        draws = rng.exponential(size=len(self.labels)) / self._weights
        draws[self.of_note[index]] = np.inf
        wrong = np.argsort(draws)[: min(count, np.isfinite(draws).sum())]
        asked = rng.permutation(np.r_[own, wrong])
        return asked, np.isin(asked, own)

    def prepare(self, batch: Batch) -> tuple[list[tuple[Inputs, np.ndarray]], int]:
        """Return each chunk's inputs and answers, and the number of masks on all ranks."""
        # Sentences teach the masks where to look. Once they know, whole notes have more to teach.
        left = 1 - batch.number / (self.settings.steps * self.settings.accumulate)
        mixed = batch.with_more(range(len(self), len(self.texts)), self.settings.sentences)
        batch = replace(
            mixed, indices=mixed.indices[: len(batch.indices) + round(left * self.settings.sentences)]
        )
        questions = {index: self.question(index, batch.rng(index)) for index in batch.indices}
        prompts = []
        answers = [questions[index][1] for index in batch.share]
        for index in batch.share:
            prompt = Prompt(self.labels["description"].iloc[questions[index][0]].tolist(), self.model.encoder)
            prompts.append((prompt.before(self.texts[index]), np.array(prompt.slots)))
        chunked = [
            (self.model.inputs([prompts[i] for i in group]), np.concatenate([answers[i] for i in group]))
            for group in chunks([tokens for tokens, _ in prompts], self.token_budget)
        ]
        return chunked, sum(len(asked) for asked, _ in questions.values())

    def losses(self, prepared: tuple[list[tuple[Inputs, np.ndarray]], int]) -> Iterator[Loss]:
        chunked, masks = prepared
        for inputs, answers in chunked:
            logits = self.model.read(inputs)
            gold = devices.upload(answers.astype(np.float32), logits.device)
            total = F.binary_cross_entropy_with_logits(logits, gold, reduction="sum")
            yield Loss(total / masks, len(inputs.pack))

    @torch.no_grad()
    @parallel.alone()
    def evaluate(self) -> dict[str, float]:
        """Return the loss over all the notes, each asked the same question every time."""
        self.model.eval()
        terms = self.losses(self.prepare(Batch(list(range(len(self))), seed=0)))
        return {"loss": sum(term.value.item() for term in terms)}
