"""How figures and tables are drawn. None of it decides whether a stage is done."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from nclib.params.coding import TaskName
from nclib.params.kinds import Section, Several

Metric = Literal[
    "macro_auc",
    "micro_auc",
    "macro_f1",
    "micro_f1",
    "macro_f1_present",
    "macro_f1_harmonic",
    "p_at_5",
    "p_at_8",
    "p_at_15",
    "r_at_8",
    "r_at_15",
    "r_at_300",
    "map",
    "map_seen",
    "map_unseen",
    "map_rare",
]
Format = Literal["png", "pdf", "svg"]
Name = Annotated[str, Field(pattern=r"\S", max_length=120)]


def _by_task(value: object) -> object:
    return dict.fromkeys(get_args(TaskName), value) if isinstance(value, str | list) else value


class Style(Section):
    """How figures and tables are drawn. Changing these keys redraws them, and reruns no stage."""

    width: Annotated[float, Field(ge=2.5, le=20)] = 6.3
    """Figures and LaTeX tables are this many inches wide. One column of a two-column paper is 3 to 3.5."""
    font_size: Annotated[float, Field(ge=5, le=24)] = 8
    """The text of figures and LaTeX tables has this size, in points."""
    digits: Annotated[int, Field(ge=0, le=4)] = 2
    """A score in percent has this many digits after the point."""
    columns: Annotated[dict[TaskName, Several[Metric]], BeforeValidator(_by_task)] = {}
    """A task's table has these metrics, and by default the paper's. A plain list holds for every task."""
    names: dict[str, Name] = {}
    """Each entry gives a row another name. Its key is the `model` of `metrics.csv`."""
    data_name: Name | None = None
    """Titles and captions call the data this. Simulated data is still called simulated."""
    titles: bool = True
    """If false, a figure leaves its title to the caption. It still says so if the data is simulated."""
    formats: Annotated[Several[Format], Field(min_length=1)] = ["png", "pdf"]
    """Each figure is written in these file types."""
    dpi: Annotated[int, Field(ge=50, le=1200)] = 200
    """A PNG has this many pixels to the inch."""
