"""The callbacks of a stage's training: its saves, its lines of progress, and its curves as they grow."""

from collections.abc import Mapping
from typing import Any

from nclib.models import checkpoints
from nclib.store.runs import TENSORBOARD
from nclib.system import files, parallel, spreadsheets
from nclib.train.progress import Progress
from nclib.train.state import Callbacks, State
from nclib.workbook import resume
from nclib.workbook.stage import Stage


class Tracker(Callbacks):
    """With it, a training that was cut short goes on from its save. `phase` tells a stage's fits apart."""

    def __init__(self, stage: Stage, phase: str = "") -> None:
        self._stage = stage
        self._phase = phase
        self.seconds_between_saves = 60 * stage.compute.save_minutes
        self._writer: Any = None  # only the first rank has one

    def start(self, state: State) -> None:
        stage = self._stage
        if stage.trains:
            checkpoints.require_storable(state.model)
        resume.load(state, stage.save_path(self._phase), stage.recipe)
        if parallel.rank() == 0:
            self._open_curves(resumed_at=state.progress.step)

    def _open_curves(self, resumed_at: int) -> None:
        from torch.utils.tensorboard import SummaryWriter  # only a notebook that trains waits for it

        folder = self._stage.place.under(TENSORBOARD) / self._phase
        if not resumed_at:
            for earlier in folder.glob("events.out.tfevents.*"):
                earlier.unlink()
        self._writer = SummaryWriter(folder, purge_step=resumed_at + 1 if resumed_at else None)

    def report(self, line: str) -> None:
        self._stage.report(f"{self._phase}, {line}" if self._phase else line)

    def record(self, split: str, step: int, values: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{split}/{name}", value, step)

    def flush(self, progress: Progress) -> None:
        if self._writer:
            self._writer.flush()
            with files.replacing(self._stage.folder / "history.csv") as draft:
                spreadsheets.write(progress.history(), draft, index=False)

    def save(self, state: State) -> None:
        resume.save(state, self._stage.save_path(self._phase), self._stage.attempt)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
