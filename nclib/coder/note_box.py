"""A text box whose note a coder codes. The note stays out of the notebook's cells and outputs."""

import warnings

import ipywidgets
from IPython.display import HTML, display

from nclib.coder import MOST_CODES, review
from nclib.coder.note_coder import NoteCoder
from nclib.errors import in_a_line
from nclib.explorer.widget import is_interactive
from nclib.report import documents

_NEAR_MISS = 0.5  # of the threshold
# JupyterLab gives this class to a widget whose kernel has gone, when no Python can answer the button.
_WITHOUT_A_KERNEL = """<style>
.nc-codes.jupyter-widgets-disconnected, .nc-no-kernel { display: none; }
.jupyter-widgets-disconnected .nc-no-kernel { display: block; color: #8a1500; }
</style>
<p class="nc-no-kernel">The kernel has stopped or restarted. Run the cells again to code a note.</p>"""


def answer(coder: NoteCoder, text: str) -> str:
    """Return as HTML the codes that reach the threshold and the near misses, after any warning."""
    settings = coder.settings
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        codes = coder.code(text, top=min(settings.candidates, MOST_CODES))
    kept = [code for code in codes if code.score >= _NEAR_MISS * settings.threshold]
    html = review.highlighted(text, kept, settings.threshold, coder.signals.catalogue.system_names)
    return _problems([str(doubt.message) for doubt in doubts or []]) + html


def show(coder: NoteCoder, example: str) -> None:
    """Display the box with an example in it. Under papermill, display only the example's codes."""
    first = answer(coder, example)
    if not is_interactive():
        display(HTML(first))
        return
    # The text is sent once, on leaving the box, so that a click cannot overtake the last keys.
    box = ipywidgets.Textarea(example, rows=7, continuous_update=False, layout={"width": "98%"})
    button = ipywidgets.Button(description="Code this note")
    codes = ipywidgets.HTML(first)
    codes.add_class("jp-RenderedHTMLCommon").add_class("nc-codes")

    def code(_: object) -> None:
        codes.value = "Coding…"
        try:
            codes.value = answer(coder, box.value)
        except (Exception, KeyboardInterrupt) as error:  # a callback's error would otherwise go unseen
            codes.value = _problems([in_a_line(error)])

    button.on_click(code)
    display(ipywidgets.VBox([box, button, codes, ipywidgets.HTML(_WITHOUT_A_KERNEL)]))


def _problems(lines: list[str]) -> str:
    return documents.render("coder/templates/problems.html.jinja", problems=lines)
