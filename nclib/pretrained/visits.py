"""Simulated clinic notes in the lexicon's words. They teach that it is the assessment that counts."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

_SENTENCES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
_WEIGHTS = {1: 1, 2: 4, 3: 24}  # by commonness
_SYMPTOMS = ("R0", "R1", "R2", "R3", "R4", "R5", "M25.4", "M25.5", "M54.2", "M54.5", "M54.9", "M79.6")
_NO_DIAGNOSES = ("V", "W", "X", "Y")  # external causes


class Visit(NamedTuple):
    text: str
    codes: list[str]


class _Writer:
    def __init__(self, names: pd.DataFrame, seed: int, asides: Sequence[str]) -> None:
        self.asides = asides
        self.rng = Random(seed)
        names = names[(names["commonness"] > 0) & ~names["code"].str.startswith(_NO_DIAGNOSES)]
        self.names = names.groupby("code")["name"].agg(list).to_dict()
        grades = names.groupby("code")["commonness"].first()
        has_side = names["name"].str.contains(r"\b(?:right|left)\b").groupby(names["code"]).all()
        self.codes = grades.index.repeat(grades.map(_WEIGHTS) * np.where(has_side, 2, 1)).tolist()
        self.symptoms = [code for code in self.codes if code.startswith(_SYMPTOMS)]
        self.with_word = defaultdict(list)
        for code in self.symptoms:
            for word in self._words(code):
                self.with_word[word].append(code)

    def _words(self, code: str) -> list[str]:
        return sorted({word for name in self.names[code] for word in name.split()})

    def _complaint(self, code: str) -> str:
        """Return a symptom that shares words with a diagnosis, as knee pain does with a sprained knee."""
        if code.startswith(_SYMPTOMS) or self.rng.random() < 0.3:
            return code
        shared: dict[str, float] = defaultdict(float)
        for word in self._words(code):
            for symptom in dict.fromkeys(self.with_word[word]):
                shared[symptom] += len(self.with_word[word]) ** -0.5
        return max(shared, key=shared.__getitem__, default=code)

    def _say(self, kind: str, code: str) -> str:
        name = self.rng.choice(self.names[code])
        sentence = self.rng.choice(_SENTENCES[kind]).format(name, n=self.rng.randint(18, 85))
        return sentence[0].upper() + sentence[1:]

    def _some(self, kind: str, most: int, among: list[str]) -> list[str]:
        return [self._say(kind, self.rng.choice(among)) for _ in range(self.rng.randint(0, most))]

    def visit(self) -> Visit:
        rng = self.rng
        beside = (rng.choice([self.codes, _SENTENCES["followed"]]) for _ in range(rng.choice([0, 0, 1, 2])))
        main, *others = codes = list(dict.fromkeys(map(rng.choice, [self.codes, *beside])))
        complaint = self._complaint(main)
        history = [self._say("opening", complaint), *self._some("story", 4, [complaint])]
        history += [self._say("status", code) for code in others if rng.random() < 0.7]
        assessment = []
        for code in codes:
            assessment += [self._say("diagnosis", code), *self._some("plan", 3, [code])]
        sections = {
            "complaint": self._some("complaint", 1, [complaint]),
            "history": history,
            "background": self._some("background", 2, self.codes),
            "life": self._some("life", 2, codes),
            "denial": self._some("denial", 4, self.symptoms),
            "exam": self._some("exam", 6, codes),
            "results": self._some("results", 1, [main]),
            "assessment": assessment,
        }
        for name in ("history", "exam", "results") if self.asides else ():
            if rng.random() < 0.4:
                sections[name].append(rng.choice(self.asides))
        headed = [[rng.choice(_SENTENCES["headings"][name]), *own] for name, own in sections.items() if own]
        return Visit("\n".join(map(" ".join, headed)), codes)


def written(names: pd.DataFrame, count: int, seed: int, asides: Sequence[str] = ()) -> list[Visit]:
    """Return visits for the codes of `names.table`, the common ones most often.

    `asides` are sentences of real notes. Without some, any unfamiliar sentence would seem to count.
    """
    writer = _Writer(names, seed, asides)
    return [writer.visit() for _ in range(count)]
