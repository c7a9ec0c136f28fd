"""A run's description on disk, from which a finished run is read with no plan and none of its sources."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nclib.errors import UserError
from nclib.params import Params
from nclib.store import migrate
from nclib.store.places import Place
from nclib.system import files
from nclib.workbook.description import Run, Source
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage, Training

NAME, FORMAT = "run.json", 1
_PLAIN = (
    "kind",
    "name",
    "notebook",
    "settings",
    "seed",
    "source_digest",
    "section",
    "task",
    "has_row",
    "grid",
    "on_request",
    "reads_notes",
)
_STORED = {"is_stored": True}  # pydantic's context, under which the files that params name may be gone


def write(base: Run, inputs: dict[str, Any]) -> None:
    """Store a run with its variants, and what its plan found in the user's files."""
    runs = [base, *base.variants.values()]
    numbers = {stage: n for n, stage in enumerate(dict.fromkeys(each for run in runs for each in run.own))}
    record = {
        "format": FORMAT,
        "runs": [_of_run(run, numbers) for run in runs],
        "stages": [_of_stage(stage, numbers) for stage in numbers],
        "inputs": inputs,
    }
    text = json.dumps(record, indent=1)
    path = base.params.out / NAME
    if not path.exists() or path.read_text(encoding="utf-8") != text:  # jobs side by side leave it alone
        with files.replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _of_run(run: Run, numbers: dict[Stage, int]) -> dict[str, Any]:
    return {
        "variant": run.variant,
        "sweep": run.sweep,
        "source": asdict(run.source),
        "params": run.params.model_dump(mode="json", exclude={"out", "variant"}),
        "decisive": run.decisive,
        "stages": [numbers[stage] for stage in run.own],
    }


def _of_stage(stage: Stage, numbers: dict[Stage, int]) -> dict[str, Any]:
    record = {key: getattr(stage, key) for key in _PLAIN}
    record |= {"folder": stage.place.path, "variant": stage.variant, "model": asdict(stage.model)}
    record["needs"] = [numbers[need] for need in stage.needs]
    record["starts_from"] = numbers[stage.starts_from] if stage.starts_from else None
    if training := stage.training:
        record["training"] = training._asdict() | {"schedule": training.schedule.model_dump(mode="json")}
    return record


def _record(out: Path) -> dict[str, Any] | None:
    path = out / NAME
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise UserError(f"{path} is in format {record['format']}: upgrade notecontrast-workbook")
        return {key: record[key] for key in ("runs", "stages", "inputs")}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged; delete it, and the next run writes it again") from None


def inputs(out: Path) -> dict[str, Any]:
    """Return what the folder's last plan found in the user's files."""
    record = _record(out)
    return record["inputs"] if record else migrate.inputs(out)


def read(out: Path) -> Run | None:
    """Return the run as it was last planned, or None if the folder has no description."""
    record = _record(out)
    if record is None:
        return None
    runs: dict[str, Run] = {}
    for each in record["runs"]:
        params = Params.model_validate(each["params"] | {"out": out}, context=_STORED)
        about = Source(**each["source"]), each["decisive"], runs.get(""), each["variant"], each["sweep"]
        runs[each["variant"]] = Run(params, *about)
    stages = [_stage(each, runs[each["variant"]].params) for each in record["stages"]]
    for stage, each in zip(stages, record["stages"], strict=True):
        stage.needs = tuple(stages[number] for number in each["needs"])
        stage.starts_from = None if each["starts_from"] is None else stages[each["starts_from"]]
    for run, each in zip(runs.values(), record["runs"], strict=True):
        run.own = [stages[number] for number in each["stages"]]
    base = runs.pop("")
    base.variants = runs
    for stage in base.stages():
        stage.locate()
    return base


def _stage(record: dict[str, Any], params: Params) -> Stage:
    place = Place(params.out, record["folder"], record["variant"])
    stage = Stage(place=place, model=Model(**record["model"]), **{key: record[key] for key in _PLAIN})
    if training := record.get("training"):
        schedule = getattr(params, stage.section).model_validate(training["schedule"], context=_STORED)
        stage.training = Training(**training | {"schedule": schedule})
    return stage
