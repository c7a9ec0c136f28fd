"""The explorer as HTML that needs no kernel and no network."""

import json
from html import escape
from importlib.resources import files
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from plotly.offline import get_plotlyjs

from nclib import icd
from nclib.show import figures
from nclib.show.explorer.spaces import SIDES, STAGES, Space, Spaces

MOST_CODES = 5000
NEIGHBOURS = 10
_POLICY = (  # Plotly's WebGL code compiles its drawing commands with eval
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)


def asset(name: str) -> str:
    return (files("nclib.show.explorer") / name).read_text(encoding="utf-8")


def script() -> str:
    """Return the JavaScript that defines `mountExplorer`."""
    return "\n;".join([get_plotlyjs(), asset("maps.js"), asset("explorer.js")])


def rounded(values: np.ndarray, digits: int = 3) -> list:
    return values.astype(float).round(digits).tolist()


def listing(codes: pd.DataFrame) -> dict[str, list]:
    return {f"{column}s": codes[column].tolist() for column in ("code", "description", "chapter")}


def coordinates(space: Space) -> dict[str, list]:
    return {"x": rounded(space.points[:, 0], 4), "y": rounded(space.points[:, 1], 4)}


def content(spaces: Spaces, title: str) -> dict[str, Any]:
    """Return what the script draws, without the neighbours: a widget's kernel finds those on request."""
    styles = {}
    for chapter, (colour, shape, is_filled) in figures.CHAPTER_STYLES.items():
        name, symbol = f"{chapter} {icd.CHAPTERS[chapter]}", shape if is_filled else f"{shape}-open"
        styles[chapter] = {"name": name, "color": to_hex(colour), "symbol": symbol}
    stages = [
        {"id": stage, "name": name} | {side: coordinates(spaces.spaces[stage, side]) for side in SIDES}
        for stage, name in STAGES.items()
    ]
    return {"title": title, **listing(spaces.codes), "styles": styles, "stages": stages}


def fragment(spaces: Spaces, title: str) -> str:
    """Return the explorer, with every code's neighbours, as HTML for the body of a `document`."""
    whole, spaces = len(spaces.codes), spaces.first(MOST_CODES)
    data = content(spaces, title + (f"; {MOST_CODES:,} of {whole:,} codes" if whole > MOST_CODES else ""))
    every = np.arange(len(spaces.codes))
    for stage, side in product(data["stages"], SIDES):
        places, cosines = spaces.spaces[stage["id"], side].neighbours(every, NEIGHBOURS)
        stage[side] |= {"near": places.tolist(), "cosines": rounded(cosines)}
    as_text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # so it cannot end the script
    return (
        f'<style>{asset("explorer.css")}</style><div id="explorer"></div>'
        f'<script type="application/json" id="explorer-data">{as_text}</script><script>{script()}\n'
        'mountExplorer(document.getElementById("explorer"), '
        'JSON.parse(document.getElementById("explorer-data").textContent));</script>'
    )


def document(title: str, body: str) -> str:
    """Wrap a body in an HTML page whose security policy makes the browser refuse any request."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title></head><body>{body}</body></html>\n"
    )
