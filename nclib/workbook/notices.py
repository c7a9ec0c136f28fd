"""What a user should know of the results that a run's folder already holds, each in a line."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from nclib.errors import UserError
from nclib.params import Params, own_code, profiles, trees
from nclib.store.runs import SAVED
from nclib.workbook import notebooks
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage

_OWN = tuple(f"{key}_" for key in own_code.KEYS)  # the params and the hash of the user's own code


def of_run(run: Run) -> list[str]:
    lines = [*older_code(run), *unlisted_seeds(run), *unknown_rows(run)]
    if copies := notebooks.of_another_release(notebooks.path_of("00_overview").parent):
        lines.append(notebooks.advice(copies))
    return lines


def other_params(run: Run, profile: str | Path) -> Iterator[str]:
    """Yield a line if a notebook was given a profile, and has the other params of its folder."""
    try:
        asked = _by_key(profiles.load(profile))
    except UserError:  # it lacks what --set gave the run
        return
    if changes := trees.differences(asked, _by_key(run.params)):
        yield (
            f"{run.params.out} was run with other params than {profile}, and this notebook uses those "
            f"({few(changes)}). To apply the profile: notecontrast run {profile}"
        )


def _by_key(params: Params) -> dict:
    return trees.flattened(params.model_dump(mode="json", exclude={"data": {"open_digest"}}))


def older_code(run: Run) -> Iterator[str]:
    """Yield a line for each notebook that finished a stage under code that has changed since."""
    stale: dict[tuple[str, str], list[str]] = {}
    for stage in run.stages():
        if (changed := stage.changed_code) and stage.done:
            stale.setdefault((stage.notebook, few(changed)), []).append(stage.label)
    for (notebook, files), labels in stale.items():
        again = notebook if len(set(labels)) > 1 else labels[0]
        yield (
            f"{files} changed after {few(labels)} had been made. The result stays, and tables mark it as "
            f"older code. To make it again: notecontrast run {run.params.out / SAVED} --again {again}, "
            "or call .redo() on the stage and run its notebook."
        )


def unlisted_seeds(run: Run) -> Iterator[str]:
    """Yield a line if the folder holds fine-tunings of seeds that the results leave out."""
    models = {stage.home.parent for task in run.tasks for stage in run.scorers(task) if stage.trains}
    names = {path.parent.name for model in models for path in model.glob("seed_*/manifest.json")}
    found = {int(name[5:]) for name in names if name[5:].isdigit()}
    if others := sorted(found - set(run.seeds)):
        seeds = ",".join(map(str, [*run.seeds, *others]))
        yield (
            f"Seed {', '.join(map(str, others))} was trained in this folder but is not in `seeds`, so "
            f"the results leave it out. To count it, run with --set seeds={seeds}."
        )


def unknown_rows(run: Run) -> Iterator[str]:
    """Yield a line for each key of `style.names` that renames nothing, as a mistyped one would."""
    known = {"backbone", "chance", *(stage.model.name for stage in run.stages())}
    known |= {f"{stage.model}@{name}" for name in run.variants for stage in run.rows(name)}
    for name in sorted(run.params.style.names.keys() - known):
        line = f"style.names.{name}: no row has this name"
        nearest = difflib.get_close_matches(name, known, n=1)
        yield f"{line}; did you mean {nearest[0]}?" if nearest else line


def replacements(stages: list[Stage]) -> Iterator[str]:
    """Yield a line for each reason for which finished stages are about to be replaced, with those stages."""
    reasons: dict[str, list[str]] = {}
    for stage in stages:
        if not stage.done and stage.manifest:
            reasons.setdefault(_reason(stage), []).append(stage.label)
    for reason, labels in reasons.items():
        yield f"{few(labels, 8)} ({reason})"


def few(names: list[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"


def _reason(stage: Stage) -> str:
    old = stage.manifest
    section = f"{stage.section}." if stage.section else ""
    defaults = trees.flattened(Params(out=Path()).model_dump(mode="json"))

    def keyed(settings: dict) -> dict:
        """Give each setting its key. A manifest leaves out a key at its default."""
        flat = trees.flattened(trees.without_folders(settings))
        flat = {key: value for key, value in flat.items() if not key.startswith("variants.")}
        is_of_section = {key: section + key in defaults or key.startswith(_OWN) for key in flat}
        return {section + key if is_of_section[key] else key: value for key, value in flat.items()}

    was, now = keyed(old["params"]), keyed(stage.settings)
    unset = {key: defaults.get(key) for key in was | now}
    reasons = trees.differences(unset | was, unset | now)
    reasons += trees.differences({"seed": old["seed"]}, {"seed": stage.seed})
    if old["inputs"].get("source") != stage.source_digest:
        reasons.append("the source files have changed")
    if not reasons and (damage := stage.damage):
        reasons.append(f"{damage}; putting it back would keep the stage")
    return "; ".join(reasons) or ("asked for again" if stage.is_to_redo else "an input changes")
