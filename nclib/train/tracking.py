"""A training's curves while it runs: for TensorBoard, and as `history.csv`."""

from collections.abc import Mapping

from nclib.stages import Stage
from nclib.system import files, parallel, spreadsheets
from nclib.system.runs import TENSORBOARD
from nclib.train.progress import Progress


class Tracker:
    """Only the first rank of a run's stage writes; any other tracker does nothing."""

    def __init__(self, stage: Stage | None, phase: str, resumed_at: int) -> None:
        self._writer = None
        if stage and stage.slot and parallel.rank() == 0:
            from torch.utils.tensorboard import SummaryWriter

            self._history, folder = stage.folder / "history.csv", stage.slot.under(TENSORBOARD) / phase
            for earlier in [] if resumed_at else folder.glob("events.out.tfevents.*"):
                earlier.unlink()
            self._writer = SummaryWriter(folder, purge_step=resumed_at + 1 if resumed_at else None)

    def add(self, split: str, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if self._writer:
                self._writer.add_scalar(f"{split}/{name}", value, step)

    def flush(self, progress: Progress) -> None:
        if self._writer:
            self._writer.flush()
            with files.replacing(self._history) as draft:
                spreadsheets.write(progress.history(), draft, index=False)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
