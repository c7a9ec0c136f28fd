"""Code histories as token sequences: one token a code, placed in time around a current encounter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib.code_systems import ICD10CM, CodeSystem
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.settings import CodeEncoder

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")  # RoBERTa's five
CLS, PAD, SEP, UNK, MASK = range(len(SPECIALS))
EXTRA = "extra:"  # begins the name of a column of numbers that goes along with the codes


@dataclass(frozen=True)
class Icd9Mapping:
    """What decides the ICD-10-CM codes that an ICD-9 diagnosis in a history becomes."""

    seed: int = 0
    gem_path: Path | None = None  # None stands for the bundled table
    is_guess: bool = False  # nothing says what training used
    keeps_retired: bool = True  # a target that has been divided since, such as E78.0


class Vocabulary:
    """`codes` have an embedding of their own. `others` follow them, and are known only by their names."""

    def __init__(
        self, codes: Iterable[str], system: CodeSystem = ICD10CM, others: Iterable[str] = ()
    ) -> None:
        self.codes, self.system, self.others = list(codes), system, list(others)
        self.tokens = [*SPECIALS, *self.codes, *self.others]
        self.ids = {code: index for index, code in enumerate(self.tokens) if index >= len(SPECIALS)}

    @classmethod
    def from_histories(cls, histories: pd.DataFrame, min_count: int, system: CodeSystem = ICD10CM) -> Self:
        """Build the vocabulary of the codes that training patients have at least `min_count` times."""
        counts = histories.loc[histories["split"] == "train", "code"].value_counts()
        codes = sorted(counts.index[counts >= min_count])
        if len(codes) < 2:
            cause = f"fewer than two codes occur {min_count} times in training"
            raise UserError(f"code_encoder.min_count: {cause}")
        return cls(codes, system)

    def with_every_code(self) -> Self:
        return type(self)(self.codes, self.system, (c for c in self.system.codes() if c not in self.ids))

    def __len__(self) -> int:
        """Return the number of tokens that have an embedding of their own."""
        return len(SPECIALS) + len(self.codes)

    def id_of(self, text: str) -> int | None:
        """Return a code's token. Where every code has one, a code of no edition takes its ancestor's."""
        code = text if text in self.ids else self.system.find(text)
        if code is None:
            return None
        standing_in = reversed(self.system.lineage(code)) if self.others else [code]
        return next((self.ids[each] for each in standing_in if each in self.ids), None)

    def ids_of(self, codes: pd.Series) -> pd.Series:
        """Return each code's token, or NaN."""
        return codes.map({code: self.id_of(code) for code in codes.dropna().unique()}).astype(float)

    def prefixes(self) -> np.ndarray:
        """Return [tokens, depth]: a number for each of E, E1, E11 and E11.9 in E11.9's row, and else 0."""
        numbers: dict[str, int] = {}
        lineages = {token: self.system.lineage(code) for code, token in self.ids.items()}
        table = np.zeros((len(self.tokens), max(map(len, lineages.values()))), int)
        for token, lineage in lineages.items():
            table[token, : len(lineage)] = [numbers.setdefault(each, len(numbers) + 1) for each in lineage]
        return table

    def encounter(self, codes: Iterable[str], max_length: int = 512) -> Tokens:
        """Tokenize one encounter alone, as the contrastive stages see it, leaving out unknown codes."""
        known = {token for token in map(self.id_of, codes) if token is not None}
        ids = np.array(sorted(known)[: max_length - 2], int)
        return framed(ids, days=np.zeros_like(ids), current=np.ones_like(ids))

    def code_sets(self, codes: pd.DataFrame, key: str, max_length: int) -> tuple[np.ndarray, list[Tokens]]:
        """Return each value of `key` whose rows have a known code in `icd10`, and those as one encounter."""
        known = codes.assign(token=self.ids_of(codes["icd10"])).dropna(subset=["token", key])
        known = known.drop_duplicates([key, "token"]).sort_values([key, "token"])
        ids, extras = known["token"].to_numpy(int), extras_of(known)
        groups = known.groupby(key).indices
        sets = []
        for rows in (own[: max_length - 2] for own in groups.values()):
            sets.append(with_extras(framed(ids[rows], np.zeros_like(rows), np.ones_like(rows)), extras, rows))
        return np.array(list(groups), known[key].to_numpy().dtype), sets


def extras_of(codes: pd.DataFrame) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(EXTRA): codes[name].to_numpy(np.float32) for name in codes if name.startswith(EXTRA)
    }


def with_extras(tokens: Tokens, extras: Mapping[str, np.ndarray], rows: np.ndarray) -> Tokens:
    own = {name: np.pad(values[rows], 1, constant_values=np.nan) for name, values in extras.items()}
    return replace(tokens, extras=own) if own else tokens


def framed(ids: np.ndarray, days: np.ndarray, current: np.ndarray) -> Tokens:
    return Tokens(np.r_[CLS, ids, SEP], np.pad(days, 1), np.pad(current.astype(int), 1))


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
        known = histories.assign(token=vocabulary.ids_of(histories["code"])).dropna(subset="token")
        known = known.sort_values(["patient_id", "day", "encounter_id", "code"])
        self.ids = known["token"].to_numpy(int)
        self.days = known["day"].to_numpy(int)
        self.extras = extras_of(known)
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
        """Frame a patient's codes with days counted from the current encounter, keeping the nearest."""
        current = self.encounters[start:end] == encounter
        days = self.days[start:end] - self.days[start:end][current][0]
        nearest = np.sort(np.lexsort((~current, np.abs(days)))[: self.room])
        tokens = framed(self.ids[start + nearest], days[nearest], current[nearest])
        return with_extras(tokens, self.extras, start + nearest)
