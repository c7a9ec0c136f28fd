"""What a run has quoted while its data was open, and the removal of that once it is closed."""

import json
from pathlib import Path

from nclib.run.local import LOG
from nclib.system import migrate
from nclib.workbook import Workbook

_RECORD = "notebooks/quoting.json"  # the variants whose executed notebooks may quote; the base is ""


def _quoting(out: Path) -> set[str]:
    if (out / _RECORD).exists():
        return set(json.loads((out / _RECORD).read_bytes()))
    return migrate.quoting(out / "notebooks")


def _is_open(workbook: Workbook, variant: str) -> bool:
    """Say whether a variant's data is open. One that the profile no longer has goes with the base."""
    return workbook.variants.get(variant, workbook).params.data.open


def closed(workbook: Workbook) -> set[str]:
    """Return the variants that have quoted notes and whose data is closed now."""
    return {variant for variant in _quoting(workbook.params.out) if not _is_open(workbook, variant)}


def _was_executed(path: Path) -> bool:
    """Tell a notebook that a run executed from one that the user saved beside it."""
    try:
        return "papermill" in json.loads(path.read_bytes())["metadata"]
    except (ValueError, KeyError):  # a kill cut it short
        return True


def update(workbook: Workbook) -> None:
    """Before any notebook runs, remove the quotes of what is closed now, and record what is open."""
    out = workbook.params.out
    quoting = {name for name in {"", *workbook.variants, *_quoting(out)} if _is_open(workbook, name)}
    if variants := closed(workbook):
        _remove(workbook, variants)
    (out / _RECORD).parent.mkdir(exist_ok=True)
    (out / _RECORD).write_text(json.dumps(sorted(quoting)), encoding="utf-8")


def _remove(workbook: Workbook, variants: set[str]) -> None:
    """Delete these variants' executed notebooks and pages. The run then makes them again."""
    out = workbook.params.out
    for path in [*out.glob("notebooks/*.ipynb"), *out.glob("logs/*.ipynb")]:
        variant = path.stem.partition("@")[2].partition(".rank_")[0]
        is_closed = variant in variants or ("" in variants and not _is_open(workbook, variant))
        if is_closed and _was_executed(path):
            path.unlink()
    (out / "logs" / LOG).unlink(missing_ok=True)
    if "" in variants:  # only the base has pages
        for path in [out / "report.html", *out.glob("**/explorer/explorer.html")]:
            path.unlink(missing_ok=True)
