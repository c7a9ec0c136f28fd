"""What a history tells of the next visit, for a probe of the code encoder and of its time embedding."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import MultiLabelBinarizer
from torch import Tensor

from nclib.data import sequences
from nclib.data.tokens import Tokens
from nclib.embed import probes
from nclib.models.encoders import CodeEncoder
from nclib.models.packing import chunks, in_given_order, pack
from nclib.settings import SPLITS

LABELS = 50
BAG = 2000  # codes
LEAST_PATIENTS = 10  # in each split
EVEN_GAP = 180  # days


@dataclass(frozen=True)
class Patient:
    history: pd.DataFrame  # `day`, counted from the next visit, `code`, and any extra columns
    next_codes: set[str]


def patients(codes: pd.DataFrame, most: int, seed: int) -> dict[str, list[Patient]]:
    """Take each patient's last day as the next visit. `codes` has patient_id, split, date and code.

    The result is empty unless every split has enough patients with codes on two days.
    """
    codes = codes.dropna(subset=["date", "code"])
    day = (codes["date"] - codes.groupby("patient_id")["date"].transform("max")).dt.days
    codes = codes.assign(day=day).sort_values(["patient_id", "day", "code"])
    found = {}
    for split in SPLITS:
        ids = codes.loc[(codes["split"] == split) & (codes["day"] < 0), "patient_id"].unique()
        if len(ids) < LEAST_PATIENTS:
            return {}
        chosen = codes[codes["patient_id"].isin(np.random.default_rng(seed).permutation(ids)[:most])]
        found[split] = [
            Patient(own[own["day"] < 0], set(own.loc[own["day"] == 0, "code"]))
            for _, own in chosen.groupby("patient_id")
        ]
    return found


def evenly_spaced(patient: Patient) -> Patient:
    """Keep the order of the visits, and hide the days between them."""
    visits_back = patient.history["day"].rank(method="dense", ascending=False).astype(int)
    return replace(patient, history=patient.history.assign(day=-EVEN_GAP * visits_back))


def _asking(patient: Patient, encoder: CodeEncoder) -> Tokens:
    """Return the latest codes of the history, and then one masked code on the day of the next visit."""
    history = patient.history.assign(token=encoder.vocabulary.ids_of(patient.history["code"]))
    known = history.dropna(subset="token").tail((encoder.max_length or 512) - 3)
    ids, days = np.r_[known["token"].to_numpy(int), sequences.MASK], np.r_[known["day"].to_numpy(int), 0]
    extras = {name: np.r_[values, np.nan] for name, values in sequences.extras_of(known).items()}
    return sequences.with_extras(sequences.framed(ids, days, days == 0), extras, np.arange(len(ids)))


@torch.no_grad()
def vectors(encoder: CodeEncoder, own: list[Patient]) -> np.ndarray:
    """Return [patients, 2 * width]: the encoder's state at that mask, and its mean over the latest visit."""
    asked = [_asking(patient, encoder) for patient in own]
    groups = chunks(asked, encoder.compute.token_budget)
    found = []
    for group in groups:
        batch = pack([asked[i] for i in group])
        each = zip(group, encoder.eval()(batch).cpu().split(list(batch.lengths)), strict=True)
        found.append(torch.stack([_summary(states, asked[i]) for i, states in each]))
    return in_given_order(found, groups).numpy()


def _summary(states: Tensor, asked: Tokens) -> Tensor:
    """The mask alone says little of the days, since in training its own visit's other codes give it away."""
    days = np.asarray(asked.days)
    is_latest = days == days[days < 0].max(initial=days.min())
    return torch.cat([states[-2], states[is_latest].mean(0)])


def measure(encoder: CodeEncoder, splits: dict[str, list[Patient]]) -> dict[str, dict[str, float]]:
    """Return each method's test metrics on the commonest codes of training's next visits."""

    def marks(classes: list[str], codes_of: Callable[[Patient], set[str]]) -> dict[str, np.ndarray]:
        binarizer, known = MultiLabelBinarizer(classes=classes).fit([]), set(classes)
        return {
            split: binarizer.transform([codes_of(each) & known for each in own]).astype(bool)
            for split, own in splits.items()
        }

    def last_visit(patient: Patient) -> set[str]:
        return set(patient.history["code"][patient.history["day"] == patient.history["day"].max()])

    labels = _commonest([each.next_codes for each in splits["train"]], LABELS)
    in_bag = _commonest([set(each.history["code"]) for each in splits["train"]], BAG)
    gold = marks(labels, lambda patient: patient.next_codes)
    features = {
        "bag_of_codes": marks(in_bag, lambda patient: set(patient.history["code"])),
        "without_days": {s: vectors(encoder, list(map(evenly_spaced, own))) for s, own in splits.items()},
        "code_encoder": {split: vectors(encoder, own) for split, own in splits.items()},
    }
    by_frequency = np.linspace(0.5, 0, len(labels))  # it breaks the ties
    scores = {"last_visit": {split: each + by_frequency for split, each in marks(labels, last_visit).items()}}
    scores |= {name: probes.linear_probe(each, gold) for name, each in features.items()}
    return {name: probes.measure(each, gold) for name, each in scores.items()}


def _commonest(code_sets: list[set[str]], count: int) -> list[str]:
    counts = Counter(code for own in code_sets for code in sorted(own))
    return [code for code, _ in counts.most_common(count)]
