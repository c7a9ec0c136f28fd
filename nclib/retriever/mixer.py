"""From a code's signals to its probability. Dev fits it: on training notes the matcher is too sure."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from nclib import files
from nclib.retriever.signals import COLUMNS, DENIED_BEHIND, IS_DENIED

HIDDEN, STEPS, RATE, DECAY = 32, 200, 0.06, 40.0
EASY_SHARE = 0.1  # of the wrong codes far down a shortlist, which are fitted in place of them all
HARD_RANKS = 60
MOST_NOTES = 2000  # to fit on
DENIED_CEILING = float(np.log(0.2 / 0.8))  # a logit


class Mixer(nn.Module):
    """A small network that corrects the matcher's logit, which is the first signal."""

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.factor = (nn.Parameter(torch.zeros(len(COLUMNS)), False) for _ in range(2))
        self.hidden, self.out = nn.Linear(len(COLUMNS), HIDDEN), nn.Linear(HIDDEN, 1, bias=False)
        self.direct = nn.Linear(len(COLUMNS), 1)
        for parameter in (*self.direct.parameters(), self.out.weight):  # it starts as the matcher alone
            nn.init.zeros_(parameter)

    def forward(self, signals: Tensor) -> Tensor:
        scaled = (signals - self.centre) * self.factor
        correction = self.direct(scaled) + self.out(F.gelu(self.hidden(scaled)))
        return signals[..., 0] / 2 + correction.squeeze(-1)

    @classmethod
    def read(cls, folder: Path) -> Self:
        mixer = cls()
        mixer.load_state_dict(load_file(folder / "mixer.safetensors"))
        return mixer

    def write(self, folder: Path) -> None:
        with files.replacing(folder / "mixer.safetensors") as draft:
            save_file(self.state_dict(), draft)

    @torch.no_grad()
    def logits(self, signals: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(signals)).numpy()


def fit(
    signals: Sequence[np.ndarray], hits: Sequence[np.ndarray], seed: int, without: Collection[str] = ()
) -> Mixer:
    """From each note's [depth, COLUMNS] and [depth]. The columns `without` are not used."""
    rng = np.random.default_rng(seed)
    notes = rng.permutation(len(signals))[:MOST_NOTES]
    torch.manual_seed(seed)
    mixer = Mixer()
    if not any(len(hits[note]) for note in notes):
        return mixer
    x, y = (np.concatenate([each[note] for note in notes]) for each in (signals, hits))
    is_easy = ~y & np.concatenate([np.arange(len(hits[note])) >= HARD_RANKS for note in notes])
    kept = ~is_easy | (rng.random(len(y)) < EASY_SHARE)
    rows, targets = torch.from_numpy(x[kept]), torch.from_numpy(y[kept]).float()
    weights = torch.from_numpy(np.where(is_easy[kept], 1 / EASY_SHARE, 1)).float()
    spread = rows.std(0, correction=0)
    mixer.centre.copy_(rows.mean(0))
    mixer.factor.copy_(
        torch.tensor([name not in without for name in COLUMNS]) * (spread > 1e-4) / (spread + 1e-4)
    )
    optimizer = torch.optim.Adam([each for each in mixer.parameters() if each.requires_grad], RATE)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(mixer(rows), targets, weights, reduction="sum")
        size = sum(layer.weight.square().sum() for layer in (mixer.hidden, mixer.out, mixer.direct))
        ((loss + DECAY * size / 2) / len(rows)).backward()
        optimizer.step()
        decay.step()
    return mixer


def held_out_logits(
    signals: Sequence[np.ndarray],
    hits: Sequence[np.ndarray],
    folds: np.ndarray,
    seed: int,
    without: Collection[str] = (),
) -> list[np.ndarray]:
    """Each note's, from a mixer that was fitted on the other folds."""
    mixers = {}
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold).tolist()
        mixers[fold] = fit([signals[i] for i in others], [hits[i] for i in others], seed, without)
    return [mixers[fold].logits(own) for fold, own in zip(folds, signals, strict=True)]


def demoted(logits: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Denied codes keep their order, under a ceiling: unlikely, and not among the note's first few."""
    is_denied = signals[:, IS_DENIED] > 0
    others = np.sort(logits[~is_denied])[-DENIED_BEHIND:]
    ceiling = min([DENIED_CEILING, *others[:1]])
    return np.where(is_denied, ceiling - np.logaddexp(0, ceiling - logits), logits).astype(np.float32)
