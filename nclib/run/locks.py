"""One command at a time changes a run's folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from nclib.system import outputs


def holding(out: Path) -> AbstractContextManager[None]:
    (out / "logs").mkdir(exist_ok=True)
    return outputs.alone(out / "logs" / "run.lock", f"another run is writing to {out}")
