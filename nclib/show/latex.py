"""LaTeX for tables and figures."""

from nclib.show import layout
from nclib.show.tables import _for_latex as escape


def figure(name: str, caption: str, inches: float) -> str:
    """Return a float for a figure's file. It needs graphicx, and leaves the figure at its own size."""
    kind = "figure" if inches < layout.COLUMN else "figure*"
    lines = [rf"\begin{{{kind}}}[tp]", r"\centering", rf"\includegraphics{{{name}}}"]
    lines += [rf"\caption{{{escape(caption)}}}", rf"\label{{fig:{name.replace('_', '-')}}}"]
    return "\n".join([*lines, rf"\end{{{kind}}}", ""])
