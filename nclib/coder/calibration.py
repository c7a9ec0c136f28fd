"""The calibrator: a code's signals to its logit. Dev fits it, as the span matcher has seen train's notes."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from nclib.coder.signals import COLUMNS, IS_NEGATED, NEGATED_BEHIND
from nclib.store import migrate
from nclib.system import files

HIDDEN = 32
STEPS = 200
RATE = 0.06
DECAY = 40.0
EASY_FRACTION = 0.1  # of the wrong codes far down a shortlist, which are fitted in place of them all
HARD_RANKS = 60
MOST_NOTES = 2000  # to fit on
NEGATED_CEILING = float(np.log(0.2 / 0.8))  # a logit


class Calibrator(nn.Module):
    """A small network that corrects the span matcher's logit, which is the first signal."""

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.factor = (nn.Parameter(torch.zeros(len(COLUMNS)), False) for _ in range(2))
        self.hidden = nn.Linear(len(COLUMNS), HIDDEN)
        self.out = nn.Linear(HIDDEN, 1, bias=False)
        self.direct = nn.Linear(len(COLUMNS), 1)
        for parameter in (*self.direct.parameters(), self.out.weight):  # it starts as the span matcher
            nn.init.zeros_(parameter)

    def forward(self, signals: Tensor) -> Tensor:
        scaled = (signals - self.centre) * self.factor
        correction = self.direct(scaled) + self.out(F.gelu(self.hidden(scaled)))
        return signals[..., 0] / 2 + correction.squeeze(-1)

    @classmethod
    def read(cls, folder: Path) -> Self:
        calibrator = cls()
        calibrator.load_state_dict(migrate.calibrator(load_file(folder / "mixer.safetensors"), len(COLUMNS)))
        return calibrator

    def write(self, folder: Path) -> None:
        with files.replacing(folder / "mixer.safetensors") as draft:
            save_file(self.state_dict(), draft)

    @torch.no_grad()
    def logits(self, signals: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(signals)).numpy()


def fit(
    signals: Sequence[np.ndarray], hits: Sequence[np.ndarray], seed: int, without: Collection[str] = ()
) -> Calibrator:
    """Fit a calibrator to each note's [depth, COLUMNS] signals and [depth] hits, ignoring `without`."""
    rng = np.random.default_rng(seed)
    notes = rng.permutation(len(signals))[:MOST_NOTES]
    torch.manual_seed(seed)
    calibrator = Calibrator()
    if not any(len(hits[note]) for note in notes):
        return calibrator
    x, y = (np.concatenate([each[note] for note in notes]) for each in (signals, hits))
    is_easy = ~y & np.concatenate([np.arange(len(hits[note])) >= HARD_RANKS for note in notes])
    kept = ~is_easy | (rng.random(len(y)) < EASY_FRACTION)
    rows = torch.from_numpy(x[kept])
    targets = torch.from_numpy(y[kept]).float()
    weights = torch.from_numpy(np.where(is_easy[kept], 1 / EASY_FRACTION, 1)).float()
    spread = rows.std(0, correction=0)
    calibrator.centre.copy_(rows.mean(0))
    is_used = torch.tensor([name not in without for name in COLUMNS])
    is_informative = is_used & (spread > 1e-4)
    calibrator.factor.copy_(is_informative.float() / (spread + 1e-4))
    optimizer = torch.optim.Adam([each for each in calibrator.parameters() if each.requires_grad], RATE)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(calibrator(rows), targets, weights, reduction="sum")
        layers = calibrator.hidden, calibrator.out, calibrator.direct
        size = sum(layer.weight.square().sum() for layer in layers)
        ((loss + DECAY * size / 2) / len(rows)).backward()
        optimizer.step()
        decay.step()
    return calibrator


def held_out_logits(
    signals: Sequence[np.ndarray],
    hits: Sequence[np.ndarray],
    folds: np.ndarray,
    seed: int,
    without: Collection[str] = (),
) -> list[np.ndarray]:
    """Return each note's logits from a calibrator that was fitted on the other folds."""
    calibrators = {}
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold).tolist()
        calibrators[fold] = fit([signals[i] for i in others], [hits[i] for i in others], seed, without)
    return [calibrators[fold].logits(note) for fold, note in zip(folds, signals, strict=True)]


def demoted(logits: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Demote the codes that their [depth, COLUMNS] signals call negated."""
    return under_ceiling(logits, signals[:, IS_NEGATED] > 0)


def under_ceiling(logits: np.ndarray, is_negated: np.ndarray) -> np.ndarray:
    """Push negated codes, in their order, under a ceiling: unlikely, and not among the note's first few."""
    others = np.sort(logits[~is_negated])[-NEGATED_BEHIND:]
    ceiling = min([NEGATED_CEILING, *others[:1]])
    return np.where(is_negated, ceiling - np.logaddexp(0, ceiling - logits), logits).astype(np.float32)
