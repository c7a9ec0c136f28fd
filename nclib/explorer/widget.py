"""The explorer in JupyterLab. Questions and answers are messages, so nothing typed is saved with it."""

from typing import Any

import anywidget
import ipywidgets
from IPython import get_ipython
from IPython.display import display
from traitlets import Unicode

from nclib.errors import in_a_line
from nclib.explorer import page
from nclib.explorer.questions import Near, Questions

_SECONDS_A_REQUEST = 0.5  # of embedding the catalogue, after which the kernel is free again


class Explorer(anywidget.AnyWidget):
    _esm = page.script() + page.asset("widget.js")
    _css = page.asset("explorer.css")
    channel = Unicode().tag(sync=True)  # the id of the widget that carries the messages; widget.js says why

    def __init__(self, live: Any) -> None:
        self.live = live  # any `Questions`. The catalogue and the cohort are only asked of a run's.
        self._view = ""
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
        return self.live.content() | {"view": self._view}

    def _keep(self, view: str) -> None:
        self._view = view

    def _catalogue(self, stage: str, listed: bool) -> dict:
        done, total = self.live.embed_catalogue(stage, _SECONDS_A_REQUEST)
        if done < total:
            return {"done": done, "total": total}
        points = page.coordinates(self.live.text_space(stage, whole_catalogue=True))
        return {"points": points, "listing": None if listed else page.listing(self.live.catalogue)}

    def _code(self, stage: str, whole: bool, place: int) -> dict:
        return _lists(self.live.near_code(place, page.NEIGHBOURS, stage, whole))

    def _text(self, stage: str, whole: bool, cohort: bool, text: str) -> dict:
        if cohort:
            near, point = self.live.near_text_in_cohort(text, page.NEIGHBOURS)
        else:
            near, point = self.live.near_text(text, page.NEIGHBOURS, stage, whole)
        return _lists(near) | {"point": point.tolist()}

    def _quote(self, member: int) -> str:
        if not self.live.run.params.data.open:
            return ""
        [note_id] = note_ids = self.live.cohort.members["note_id"][member : member + 1].tolist()
        return f"Note {note_id}: {self.live.quotes(note_ids)[0]}"


def _lists(near: dict[str, Near]) -> dict[str, Any]:
    return {side: page.nearest_lists(*own) for side, own in near.items()}


def is_interactive() -> bool:
    """Return whether somebody is at the notebook. Under papermill nobody is, and a widget would be dead."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent()["content"].get("allow_stdin"))


def show(live: Questions) -> None:
    """Display the explorer, but only in an interactive kernel: under papermill no widget is made."""
    if is_interactive():
        display(Explorer(live))
    else:
        print("In JupyterLab the explorer appears here. Without a kernel, see `notecontrast explore`.")
