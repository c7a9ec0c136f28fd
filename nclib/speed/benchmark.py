"""Every system at its best on every workload, as the rows of `speed.csv` and `lengths.csv`."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd
import torch

from nclib.models import devices
from nclib.params import Compute, Params
from nclib.speed import cards, coding, trials
from nclib.speed.ours import Shape
from nclib.speed.trials import Trial
from nclib.speed.workloads import SIZES, STRATA, WORKLOADS, Workload

log = logging.getLogger(__name__)

PATTERNS = ("bigbird", "dense")
WORTH_DOUBLING = 1.05  # a baseline doubles its batch again if the last doubling gave this speed-up
GPU_STEPS, CPU_STEPS = 5, 3  # timed at least, for a row, so that it has a spread
# A GPU is often lent for minutes, so it begins with the two ratios and the rates that project Table 4.
HEADLINE = [
    *(("contrastive_8k", system) for system in ("ours", "stock", "paper")),
    ("code_encoder", "ours"),
    ("note_lm_4k", "ours"),
]

Timing = dict[str, Any] | None  # what `trials.run` gives, and its "trial"; None if that did not fit in memory


def _fastest(timings: Iterable[Timing]) -> Timing:
    return max(filter(None, timings), key=lambda timed: timed["items_per_s"], default=None)


class Benchmark:
    def __init__(self, params: Params) -> None:
        self.speed = params.speed
        self.pattern = params.backbone.attention
        self.compute = params.compute
        self.device = devices.pick_device(params.compute)
        self.device_name = devices.name(self.device)
        on_gpu = self.device.type == "cuda"
        self.notes = self.speed.notes or (128 if on_gpu else 4)
        self.histories = self.notes * (16 if on_gpu else 8)
        # A CPU's fused attention has no dropout, so there every system goes without.
        size = SIZES[self.speed.size or ("base" if on_gpu else "minilm")]
        self.shape = Shape(size, self.speed.dropout, self.speed.dropout if on_gpu else 0.0)
        [other] = set(PATTERNS) - {self.pattern}
        self.systems = ("ours", f"ours_{other}", "paper", "stock")
        self.steps = GPU_STEPS if on_gpu else CPU_STEPS
        self._timed: dict[tuple[Workload, str], Timing] = {}
        self._found: dict[tuple[str, bool], Trial] = {}

    def choose_precision(self) -> str:
        """Pick the precision in which stock transformers trains faster here, unless the params name one."""
        if self.compute.precision in ("auto", "native"):
            has_bf16 = self.device.type == "cpu" or devices.is_ampere_or_later(self.device)
            probe = self._trial(WORKLOADS["code_encoder"], "stock", "dense", max(1, self.histories // STRATA))
            precisions = ["fp32", "bf16"] if has_bf16 else ["fp32"]
            computes = [self.compute.model_copy(update={"precision": name}) for name in precisions]
            if best := _fastest(self._time(replace(probe, compute=compute)) for compute in computes):
                self.compute = best["trial"].compute
        return self.compute.precision

    def each_row(self) -> Iterator[pd.DataFrame]:
        """Time every system on every workload, and yield each row as soon as it is known."""
        first = HEADLINE if self.device.type == "cuda" else []
        for name, system in dict.fromkeys([*first, *product(WORKLOADS, self.systems)]):
            yield self._row(WORKLOADS[name], system)
        yield self.coder_row()

    def rows(self, workload: Workload) -> pd.DataFrame:
        """Time every system on a workload, a row each."""
        return pd.concat((self._row(workload, system) for system in self.systems), ignore_index=True)

    def _row(self, workload: Workload, system: str) -> pd.DataFrame:
        """Time one system on a workload. The row has no rates if not even one example fits."""
        patterns = ("dense",) if workload.reads_codes else PATTERNS  # at 512 tokens BigBird is dense
        if system in ("paper", "stock"):
            timed = self._baseline(workload, system, patterns[:1] if system == "paper" else patterns)
        else:
            pattern = system.partition("_")[2] or self.pattern
            key = workload, pattern if pattern in patterns else "dense"
            timed = self._timed[key] = self._timed.get(key) or self._ours(*key)
        named = {"device": self.device_name, "workload": workload.name, "system": system}
        return pd.DataFrame([named | self._figures(timed)])

    def coder_row(self) -> pd.DataFrame:
        """Time the coder, which has no baseline, in the precision that `notecontrast code` would use."""
        log.info("the coder, against the whole catalogue")
        compute = self.compute.model_copy(update={"precision": "auto"})
        timed = trials.in_subprocess(coding.run, self.shape, compute, self.speed.seconds) or {}
        return pd.DataFrame([{"device": self.device_name, "workload": "coder", "system": "ours", **timed}])

    def reading_times(self) -> pd.DataFrame:
        rows = []
        lengths = sorted(self.speed.lengths)
        for system, pattern in product(("ours", "stock"), PATTERNS):
            log.info(f"one note of each length, {system}, {pattern}")
            arguments = system, pattern, lengths, self.shape, self.compute, self.speed.seconds / 10
            seconds = trials.in_subprocess(trials.reading_times, *arguments) or []
            rows += [(self.device_name, system, pattern, *one) for one in zip(lengths, seconds, strict=False)]
        return pd.DataFrame(rows, columns=["device", "system", "pattern", "tokens", "seconds"])

    def _trial(self, workload: Workload, system: str, pattern: str, batch: int) -> Trial:
        items = self.histories if workload.reads_codes else self.notes
        return Trial(workload, system, pattern, batch, items, self.shape, self.compute, self.speed.seconds)

    def _time(self, trial: Trial) -> Timing:
        timed = trials.in_subprocess(trials.run, trial)
        outcome = f"{timed['tokens_per_s']:,.0f} tokens/s" if timed else "does not fit"
        setting = f"{trial.pattern}, {trial.compute.precision}, batch {trial.batch}"
        log.info(f"{trial.workload.name}, {trial.system} ({setting}): {outcome}")
        return timed and timed | {"trial": trial}

    def _ours(self, workload: Workload, pattern: str) -> Timing:
        """Time our implementation at the largest token budget that fits in memory."""
        budget = Compute().token_budget
        if self.device.type == "cuda":  # a token takes under half a MiB at base size
            budget = torch.cuda.get_device_properties(self.device).total_memory // 2**19
        trial = replace(self._trial(workload, "ours", pattern, budget), steps=self.steps)
        return self._fitting(trial, least=1024)

    def _baseline(self, workload: Workload, system: str, patterns: tuple[str, ...]) -> Timing:
        """Time a baseline at its best pattern and batch. On a CPU the slow search is done once for notes."""
        steps = 1 if (self.device.type, system) == ("cpu", "paper") else self.steps  # a minute each
        if found := self._found.get((system, workload.reads_codes)):
            return self._fitting(replace(found, workload=workload, steps=steps))
        first = self._trial(workload, system, patterns[0], 1)
        batch = max(1, first.items // (STRATA if self.device.type == "cpu" else 32))
        starts = [replace(first, pattern=pattern, batch=batch) for pattern in patterns]
        best = _fastest(timed for trial in starts for timed in self._doubling(trial))
        if best and self.device.type == "cpu":
            self._found[system, workload.reads_codes] = best["trial"]
        if best and best.get("steps_timed", 0) < steps:
            return self._fitting(replace(best["trial"], steps=steps))
        return best

    def _fitting(self, trial: Trial, least: int = 1) -> Timing:
        """Time a trial, halving its batch until it fits in memory."""
        while not (timed := self._time(trial)) and trial.batch > least:
            trial = replace(trial, batch=trial.batch // 2)
        return timed

    def _doubling(self, trial: Trial) -> Iterator[dict[str, Any]]:
        """Yield timings with the batch doubled each time, for as long as it fits and is faster."""
        timed = self._fitting(trial)
        rate = 0.0
        while timed:
            yield timed
            trial = replace(trial, batch=2 * timed["trial"].batch)
            if trial.batch > trial.items or timed["items_per_s"] < WORTH_DOUBLING * rate:
                return
            rate = timed["items_per_s"]
            timed = self._time(trial)

    def _figures(self, timed: Timing) -> dict[str, Any]:
        if not timed:
            return {"items_per_s": math.nan, "tokens_per_s": math.nan}
        trial = timed["trial"]
        peak = self.speed.peak_tflops or cards.PEAK_TFLOPS.get(cards.known_as(self.device_name) or "")
        return {
            **{name: timed[name] for name in ("items_per_s", "tokens_per_s", "peak_gib", "tflops")},
            "share_of_peak": timed["tflops"] / peak if peak else None,
            "model": self.shape.size.shape,
            "pattern": trial.pattern,
            "precision": trial.compute.precision,
            "batch": trial.batch,
            "items_in_a_step": trial.items,
            **{name: timed.get(name) for name in ("steps_timed", "spread")},
        }
