"""What a run has quoted while its data was open, and the removal of that once it is closed."""

import json
from pathlib import Path

from nclib.run.local import LOG
from nclib.store import migrate
from nclib.workbook.description import Run

_RECORD = "notebooks/quoting.json"  # the variants whose executed notebooks may quote; the base is ""


def _quoting(out: Path) -> set[str]:
    if (out / _RECORD).exists():
        return set(json.loads((out / _RECORD).read_bytes()))
    return migrate.quoting(out / "notebooks")


def _is_open(run: Run, variant: str) -> bool:
    """Say whether a variant's data is open. One that the profile no longer has goes with the base."""
    return run.variants.get(variant, run).params.data.open


def closed(run: Run) -> set[str]:
    """Return the variants that have quoted notes and whose data is closed now."""
    return {variant for variant in _quoting(run.params.out) if not _is_open(run, variant)}


def _was_executed(path: Path) -> bool:
    """Tell a notebook that a run executed from one that the user saved beside it."""
    try:
        return "papermill" in json.loads(path.read_bytes())["metadata"]
    except (ValueError, KeyError):  # a kill cut it short
        return True


def update(run: Run) -> None:
    """Before any notebook runs, remove the quotes of what is closed now, and record what is open."""
    out = run.params.out
    quoting = {name for name in {"", *run.variants, *_quoting(out)} if _is_open(run, name)}
    if variants := closed(run):
        _remove(run, variants)
    (out / _RECORD).parent.mkdir(exist_ok=True)
    (out / _RECORD).write_text(json.dumps(sorted(quoting)), encoding="utf-8")


def _remove(run: Run, variants: set[str]) -> None:
    """Delete these variants' executed notebooks and pages. The run then makes them again."""
    out = run.params.out
    for path in [*out.glob("notebooks/*.ipynb"), *out.glob("logs/*.ipynb")]:
        variant = path.stem.partition("@")[2].partition(".rank_")[0]
        is_closed = variant in variants or ("" in variants and not _is_open(run, variant))
        if is_closed and _was_executed(path):
            path.unlink()
    (out / "logs" / LOG).unlink(missing_ok=True)
    if "" in variants:  # only the base has pages
        for path in [out / "report.html", *out.glob("**/explorer/explorer.html")]:
            path.unlink(missing_ok=True)
