"""The explorer as HTML that needs no kernel and no network."""

from collections import Counter
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from nclib.code_systems import CodeSystem
from nclib.explorer import cohort_map, wording
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.spaces import SIDES, STAGES, Space, Spaces
from nclib.report import documents, figures, shown_codes, titles
from nclib.system.files import replacing
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared

MOST_CODES = 5000
NEIGHBOURS = 10
_FRAGMENT = "explorer/web/fragment.html.jinja"
_SCRIPTS = "dom search address labels paint maps camera scenes picture sidebar controls explorer"
_ABOUT = {
    "before": "the two encoders before any contrastive training.",
    "notecontrast_4k": "after contrastive training on notes and their codes.",
    "notecontrast_8k": "after contrastive training on notes and their codes, continued on longer notes.",
    "notecontrast_8k_icd": "then trained on these very pairs, so the maps' agreement is no evidence.",
}
_MARKS = {  # marker, colour, whether it is filled, and the width of its line
    "focus": ("*", "#c00000", False, 2),
    "near": ("o", "#111111", False, 1.2),
    "found": ("s", "#0b57d0", False, 1.2),
    "pointed": ("o", "#0b57d0", False, 2.5),
    "having": ("D", "#e4570f", True, 1),
    "without": ("o", "#c4c9cf", True, 1),
}


def asset(name: str) -> str:
    return (files("nclib.explorer") / "web" / name).read_text(encoding="utf-8")


def script() -> str:
    """Return the JavaScript that defines `mountExplorer`."""
    return "\n".join(asset(f"{name}.js") for name in _SCRIPTS.split())


def rounded(values: np.ndarray, digits: int = 3) -> list:
    return values.astype(float).round(digits).tolist()


def listing(codes: pd.DataFrame) -> dict[str, list]:
    return {f"{column}s": codes[column].tolist() for column in ("code", "description", "chapter")}


def coordinates(space: Space) -> dict[str, list]:
    return {"x": rounded(space.points[:, 0], 4), "y": rounded(space.points[:, 1], 4)}


def nearest_lists(places: np.ndarray, cosines: np.ndarray) -> dict[str, list]:
    """Return neighbours for the script. Cosines near 1 keep more digits, or they would all read 1.000."""
    digits = np.where(cosines[..., -1:] > 0.998, 10**7, 10**3)
    return {"near": places.tolist(), "cosines": (np.round(cosines.astype(float) * digits) / digits).tolist()}


def _mark(marker: str, colour: Any, is_filled: bool, weight: float = 1.2) -> dict[str, Any]:
    """Return one of matplotlib's markers as a polygon, so that the page and the figures agree."""
    style = MarkerStyle(marker)
    enlarged = style.get_transform() + Affine2D().scale(20)  # or a circle would get too few corners
    outline = np.array(style.get_path().to_polygons(enlarged)[0]) / 20
    return {"outline": rounded(outline), "color": to_hex(colour), "filled": is_filled, "weight": weight}


def _cohort(cohort: CohortMap, spaces: Spaces) -> dict[str, Any]:
    """Return the map of notes and patients. It has their points and codes, and neither ids nor text."""
    place_of = {code: place for place, code in enumerate(spaces.codes["code"])}
    splits = cohort.members["split"]
    sides = {}
    for side, column in zip(SIDES, ("codes", "note_codes"), strict=True):
        space, lists = cohort.spaces[side], cohort.members[column]
        chapters = [Counter(map(spaces.system.chapter, codes)) for codes in lists]
        sides[side] = {
            **coordinates(space),
            **nearest_lists(*space.neighbours(np.arange(len(lists)), NEIGHBOURS)),
            "byCode": nearest_lists(
                *space.nearest(spaces.spaces[cohort_map.STAGE, "code"].vectors, NEIGHBOURS)
            ),
            "codes": [[place_of[code] for code in sorted(codes) if code in place_of] for codes in lists],
            "offMap": [sum(code not in place_of for code in codes) for codes in lists],
            "chapters": [counts.most_common(1)[0][0] for counts in chapters],
        }
    trained = (splits == "train").sum()
    caution = f"The model trained on {trained:,} of these patients, which flatters it." if trained else ""
    return {"stage": cohort_map.STAGE, "splits": splits.tolist(), "caution": caution, **sides}


def _chapter_name(chapter: str, system: CodeSystem) -> str:
    title = system.chapters[chapter]
    return title if title == chapter else f"{chapter} {title}"


def content(spaces: Spaces, title: str, cohort: CohortMap | None = None, about: str = "") -> dict[str, Any]:
    """Return what the script draws, without the codes' neighbours: a widget's kernel finds those.

    `about` is said of a model that is shown alone.
    """
    system = spaces.system
    codes = spaces.codes["code"].tolist()
    blocks, distinct = pd.factorize(pd.Series(map(system.block, codes)))
    styles = {
        chapter: _mark(style.marks["marker"], style.colour, style.is_filled)
        | {"name": _chapter_name(chapter, system), "title": system.chapters[chapter]}
        for chapter, style in figures.chapter_styles(system).items()
    }
    stages = [
        {"id": stage, "name": STAGES.get(stage, ""), "about": _ABOUT.get(stage, about)}
        | {side: coordinates(spaces.spaces[stage, side]) for side in SIDES}
        for stage in spaces.stages
    ]
    return {
        "title": title,
        "system": system.name,
        **listing(spaces.codes),
        "isWhole": False,  # whether it has every code of the system
        "blocks": blocks.tolist(),
        "blockTitles": list(map(system.block_title, distinct)),
        "wording": wording.of_codes(codes, spaces.codes["description"].tolist(), system),
        "styles": styles,
        "marks": {name: _mark(*mark) for name, mark in _MARKS.items()},
        "stages": stages,
        "cohort": cohort and _cohort(cohort, spaces),
    }


def fragment(spaces: Spaces, title: str, cohort: CohortMap | None = None, about: str = "") -> str:
    """Return the explorer, with every code's neighbours, as HTML for the body of a page."""
    if len(spaces.codes) > MOST_CODES:
        title += f"; {MOST_CODES:,} of {len(spaces.codes):,} codes"
        spaces = spaces.first(MOST_CODES)
    data = content(spaces, title, cohort, about)
    every = np.arange(len(spaces.codes))
    for stage, side in product(data["stages"], SIDES):
        stage[side] |= nearest_lists(*spaces.spaces[stage["id"], side].neighbours(every, NEIGHBOURS))
    return of_content(data)


def of_content(data: dict[str, Any]) -> str:
    return documents.render(_FRAGMENT, data=data, css=asset("explorer.css"), script=script())


def of_run(run: Run) -> str:
    """Return a run's `fragment`. It holds the notes and patients only if the data is open."""
    folder = run.explorer.require()
    title = titles.data_name(run)
    system = Prepared(run).system
    if run.params.data.open:
        return fragment(Spaces.read(folder, system), title, CohortMap.read(run))
    if shown_codes.are_too_few(run):
        return documents.render(_FRAGMENT, data=None, why_not=shown_codes.TOO_FEW)
    return fragment(Spaces.read(folder, system), f"{title}; {shown_codes.WHICH}")


def save(run: Run, body: str = "") -> Path:
    """Write a run's `explorer.html`, and return its path. `body` is `of_run`, if the caller has made it."""
    html = documents.page(f"NoteContrast explorer: {titles.data_name(run)}", body or of_run(run))
    with replacing(path := run.explorer.folder / "explorer.html") as draft:
        draft.write_text(html, encoding="utf-8")
    return path
