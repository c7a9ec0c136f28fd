"""Code histories as token sequences: one token a code, placed in time around a current encounter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib import icd
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.settings import CodeEncoder

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")  # RoBERTa's five
CLS, PAD, SEP, UNK, MASK = range(len(SPECIALS))
_LONGEST_CODE = 7  # characters, without the dot


@dataclass(frozen=True)
class Icd9Mapping:
    """What decides the ICD-10-CM codes that an ICD-9 diagnosis in a history becomes."""

    seed: int = 0
    gem_path: Path | None = None  # None stands for the bundled table
    is_guess: bool = False  # nothing says what training used


class Vocabulary:
    def __init__(self, codes: Iterable[str]) -> None:
        self.codes = list(codes)
        self.tokens = [*SPECIALS, *self.codes]
        self.ids = {code: index for index, code in enumerate(self.codes, start=len(SPECIALS))}

    @classmethod
    def from_histories(cls, histories: pd.DataFrame, min_count: int) -> Self:
        """Build the vocabulary of the codes that training patients have at least `min_count` times."""
        counts = histories.loc[histories["split"] == "train", "code"].value_counts()
        codes = sorted(counts.index[counts >= min_count])
        if len(codes) < 2:
            cause = f"fewer than two codes occur {min_count} times in training"
            raise UserError(f"code_encoder.min_count: {cause}")
        return cls(codes)

    def __len__(self) -> int:
        return len(self.tokens)

    def prefixes(self) -> np.ndarray:
        """Return [tokens, 7]: a number for each of E, E1, E11 and E119 in the row of E11.9, and else 0."""
        numbers: dict[str, int] = {}
        table = np.zeros((len(self), _LONGEST_CODE), int)
        for code, token in self.ids.items():
            bare = code.replace(".", "")
            for last in range(len(bare)):
                table[token, last] = numbers.setdefault(bare[: last + 1], len(numbers) + 1)
        return table

    def encounter(self, codes: Iterable[str], max_length: int = 512) -> Tokens:
        """Tokenize one encounter alone, as the contrastive loss sees it, leaving out unknown codes."""
        dotted = (
            icd.dotted(c, "icd10cm") if c not in self.ids and icd.is_shaped(c, "icd10cm") else c
            for c in codes
        )
        ids = np.array(sorted({self.ids[code] for code in dotted if code in self.ids})[: max_length - 2], int)
        return framed(ids, days=np.zeros_like(ids), current=np.ones_like(ids))

    def code_sets(self, codes: pd.DataFrame, key: str, max_length: int) -> tuple[np.ndarray, list[Tokens]]:
        """Return each value of `key` whose rows have a known code in `icd10`, and those as one encounter."""
        sets = codes[codes["icd10"].isin(self.codes)].groupby(key)["icd10"].agg(list)
        return sets.index.to_numpy(), [self.encounter(each, max_length) for each in sets]


def framed(ids: np.ndarray, days: np.ndarray, current: np.ndarray) -> Tokens:
    return Tokens(np.r_[CLS, ids, SEP], np.pad(days, 1), np.pad(current.astype(int), 1))


def around(ids: np.ndarray, days: np.ndarray, current: np.ndarray, room: int) -> Tokens:
    """Frame a patient's codes with days counted from the current encounter, keeping the `room` nearest."""
    days = days - days[current][0]
    nearest = np.sort(np.lexsort((~current, np.abs(days)))[:room])
    return framed(ids[nearest], days[nearest], current[nearest])


def frequent_patients(histories: pd.DataFrame, min_encounters: int) -> pd.DataFrame:
    encounters = histories.groupby("patient_id")["encounter_id"].transform("nunique")
    kept = histories[encounters >= min_encounters]
    for split in ("train", "dev"):
        if not (kept["split"] == split).any():
            cause = f"no {split} patient has {min_encounters} coded encounters"
            raise UserError(f"code_encoder.min_encounters: {cause}")
    return kept


class Histories(Sequence[Tokens]):
    """Each patient's codes, several times over, each time with another encounter as the current one."""

    def __init__(
        self, histories: pd.DataFrame, vocabulary: Vocabulary, settings: CodeEncoder, seed: int
    ) -> None:
        known = histories[histories["code"].isin(vocabulary.codes)]
        known = known.sort_values(["patient_id", "day", "encounter_id", "code"])
        self.ids = known["code"].map(vocabulary.ids).to_numpy(int)
        self.days = known["day"].to_numpy(int)
        self.encounters = known.groupby(["patient_id", "encounter_id"], sort=False).ngroup().to_numpy()
        self.room = settings.max_length - 2
        self.views: list[tuple[int, int, int]] = []  # first row, end row, current encounter
        self.patients = known.groupby("patient_id", sort=False).indices  # each one's rows
        rng = np.random.default_rng(seed)
        for rows in self.patients.values():
            chosen = rng.permutation(np.unique(self.encounters[rows]))[: settings.sequences_per_patient]
            self.views += [(rows[0], rows[-1] + 1, encounter) for encounter in chosen]

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: int) -> Tokens:  # type: ignore[override]
        return self._view(*self.views[index])

    def latest(self, patient: str) -> Tokens:
        """Return a patient's codes with the latest encounter as the current one."""
        rows = self.patients[patient]
        return self._view(rows[0], rows[-1] + 1, self.encounters[rows[-1]])

    def _view(self, start: int, end: int, encounter: int) -> Tokens:
        current = self.encounters[start:end] == encounter
        return around(self.ids[start:end], self.days[start:end], current, self.room)
