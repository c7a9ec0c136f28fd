"""The explorer in JupyterLab. Questions and answers are messages, so nothing typed is saved with it."""

from typing import Any

import anywidget
import ipywidgets
import numpy as np
from IPython import get_ipython
from IPython.display import display
from traitlets import Unicode

from nclib.errors import in_a_line
from nclib.explorer import page
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.live import Live
from nclib.explorer.spaces import Space
from nclib.report import titles

_SECONDS_A_REQUEST = 0.5  # of embedding the catalogue, after which the kernel is free again


class Explorer(anywidget.AnyWidget):
    _esm = page.script() + page.asset("widget.js")
    _css = page.asset("explorer.css")
    channel = Unicode().tag(sync=True)  # the id of the widget that carries the messages; widget.js says why

    def __init__(self, live: Live) -> None:
        self.live = live
        self._view = ""
        self._cohort = CohortMap.read(live.run)
        self._channel = ipywidgets.Widget()
        self._channel.on_msg(self._answer)
        super().__init__(channel=self._channel.model_id)

    def _answer(self, _: object, message: dict[str, Any], buffers: object) -> None:
        handlers = [self._content, self._keep, self._catalogue, self._code, self._text, self._quote]
        by_kind: dict[str, Any] = {handler.__name__[1:]: handler for handler in handlers}
        try:
            reply = {"answer": by_kind[message["kind"]](**message["arguments"])}
        except (Exception, KeyboardInterrupt) as error:  # the page would otherwise wait for ever
            reply = {"error": in_a_line(error)}
        self._channel.send({"id": message["id"], **reply})

    def _content(self) -> dict:
        data = page.content(self.live.spaces, titles.data_name(self.live.run), self._cohort)
        return data | {"view": self._view}

    def _keep(self, view: str) -> None:
        self._view = view

    def _catalogue(self, stage: str, listed: bool) -> dict:
        done, total = self.live.embed_catalogue(stage, _SECONDS_A_REQUEST)
        if done < total:
            return {"done": done, "total": total}
        points = page.coordinates(self.live.text_space(stage, whole_catalogue=True))
        return {"points": points, "listing": None if listed else page.listing(self.live.catalogue)}

    def _spaces(self, stage: str, whole: bool) -> dict[str, Space]:
        return {"code": self.live.spaces.spaces[stage, "code"], "text": self.live.text_space(stage, whole)}

    def _code(self, stage: str, whole: bool, place: int) -> dict:
        return {
            side: _first(*space.neighbours(np.array([place]), page.NEIGHBOURS))
            for side, space in self._spaces(stage, whole).items()
            if place < len(space.points)
        }

    def _text(self, stage: str, whole: bool, cohort: bool, text: str) -> dict:
        vectors = self.live.locate(text, stage)[0][None]
        sides = self._cohort.spaces if cohort and self._cohort else self._spaces(stage, whole)
        found = {side: _first(*space.nearest(vectors, page.NEIGHBOURS)) for side, space in sides.items()}
        return found | {"point": sides["text"].place(vectors)[0].tolist()}

    def _quote(self, member: int) -> str:
        if not (self._cohort and self.live.run.params.data.open):
            return ""
        [note_id] = note_ids = self._cohort.members["note_id"][member : member + 1].tolist()
        return f"Note {note_id}: {self.live.quotes(note_ids)[0]}"


def _first(places: np.ndarray, cosines: np.ndarray) -> dict[str, list]:
    return page.nearest_lists(places[0], cosines[0])


def is_interactive() -> bool:
    """Return whether somebody is at the notebook. Under papermill nobody is, and a widget would be dead."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent()["content"].get("allow_stdin"))


def show(live: Live) -> None:
    """Display the explorer, but only in an interactive kernel: under papermill no widget is made."""
    if is_interactive():
        display(Explorer(live))
    else:
        print("In JupyterLab the explorer appears here. Without a kernel, open explorer/explorer.html.")
