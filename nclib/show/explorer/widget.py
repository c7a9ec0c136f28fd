"""The explorer in JupyterLab. Questions and answers are messages, so nothing typed is saved with it."""

from typing import Any

import anywidget
import numpy as np
from IPython import get_ipython
from IPython.display import display

from nclib.errors import UserError
from nclib.show.explorer import page
from nclib.show.explorer.live import Live
from nclib.show.explorer.spaces import Space


class Explorer(anywidget.AnyWidget):
    _esm = page.script() + "\n;" + page.asset("widget.js")
    _css = page.asset("explorer.css")

    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live = live
        self.on_msg(self._answer)

    def _answer(self, _: object, message: dict[str, Any], buffers: object) -> None:
        handlers = dict(content=self._content, catalogue=self._catalogue, code=self._code, text=self._text)
        try:
            reply = {"answer": handlers[message["kind"]](**message["arguments"])}  # type: ignore[operator]
        except Exception as error:  # a message handler's error would otherwise go unseen
            reply = {"error": str(error) if isinstance(error, UserError) else type(error).__name__}
        self.send({"id": message["id"], **reply})

    def _content(self) -> dict:
        return page.content(self.live.spaces, self.live.workbook.data_name)

    def _catalogue(self, stage: str, listed: bool) -> dict:
        space = self.live.text_space(stage, whole_catalogue=True)
        listing = None if listed else page.listing(self.live.catalogue)
        return {"text": page.coordinates(space), "listing": listing}

    def _spaces(self, stage: str, whole: bool) -> dict[str, Space]:
        return {"code": self.live.spaces.spaces[stage, "code"], "text": self.live.text_space(stage, whole)}

    def _code(self, stage: str, whole: bool, place: int) -> dict:
        return {
            side: _found(*space.neighbours(np.array([place]), page.NEIGHBOURS))
            for side, space in self._spaces(stage, whole).items()
            if place < len(space.points)
        }

    def _text(self, stage: str, whole: bool, text: str) -> dict:
        vector, point = self.live.locate(text, stage)
        each = self._spaces(stage, whole).items()
        found = {side: _found(*space.nearest(vector[None], page.NEIGHBOURS)) for side, space in each}
        return found | {"point": point.tolist()}


def _found(places: np.ndarray, cosines: np.ndarray) -> dict[str, list]:
    return {"near": places[0].tolist(), "cosines": page.rounded(cosines[0])}


def show(live: Live) -> None:
    """Display the explorer, but only in an interactive kernel: under papermill no widget is made."""
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel and kernel.get_parent()["content"].get("allow_stdin"):
        display(Explorer(live))
    else:
        print("In JupyterLab the explorer appears here. Without a kernel, open explorer/explorer.html.")
