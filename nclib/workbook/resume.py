"""An unfinished run of training as one safetensors file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.system import files
from nclib.train.progress import Progress
from nclib.train.state import State

FORMAT = 1


def save(state: State, path: Path, attempt: dict[str, Any]) -> None:
    """Write the state to `path`. The previous save stays until this one is complete."""
    tensors = {f"model/{name}": one.contiguous() for name, one in checkpoints.weights(state.model).items()}
    tensors |= {f"best/{name}": weight for name, weight in state.best_weights.items()}
    for number, moments in state.optimizer.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": moment for name, moment in moments.items()}
    record = {"format": FORMAT, "progress": asdict(state.progress), **attempt}
    path.parent.mkdir(exist_ok=True)
    for cut_short in path.parent.glob(".*"):
        cut_short.unlink()
    with files.replacing(path) as draft:
        save_file(tensors, draft, {"record": json.dumps(record)})


def load(state: State, path: Path, recipe: dict[str, Any]) -> None:
    """Restore the state from `path`, unless there is no save or it had other params or inputs."""
    if not path.exists():
        return
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["record"])
            if record["format"] > FORMAT:
                raise UserError(f"{path} is in format {record['format']}: upgrade notecontrast-workbook")
            if record["recipe"] != recipe:
                return
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone()  # off the mapped file
    except SafetensorError:
        raise UserError(f"{path} is damaged; delete it to train this stage from its start") from None
    state.set_weights(parts.pop("model"))
    state.best_weights = parts.pop("best", {})
    moments = {int(number): part for number, part in parts.items()}
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
    state.progress = Progress(**record["progress"])
