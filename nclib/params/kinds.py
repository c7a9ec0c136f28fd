"""What a param can be, and what a section of them is."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from nclib.params import own_code
from nclib.settings import TINY
from nclib.system import named_code

T = TypeVar("T")
ModelName = Literal["notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]
Start = Literal["backbone", ModelName]  # `backbone` is the plain one, with no pretraining of ours
ClozeName = Literal[
    "backbone_cloze",
    "notelm_4k_cloze",
    "notecontrast_4k_cloze",
    "notecontrast_8k_cloze",
    "notecontrast_8k_icd_cloze",
]
CLOZE = "_cloze"  # ends the name of a model whose prompt head has first been trained by the cloze
Tunable = Literal[Start, ClozeName]


def _in_full(path: Path) -> Path:
    return path.expanduser().resolve()


def _anchored(name: str) -> str:
    """Make a folder's path absolute, since notebooks run elsewhere. Leave a hub name or TINY as it is."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if name != TINY and folder.is_dir() else name


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _not_blank(value: object) -> object:
    if value == "":
        raise ValueError("the path is empty")
    return value


# It need not exist here, since a finished run outlives its source. `profiles.load` checks a new one.
InputPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_in_full)]
Several = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_distinct)]
Rate = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Length = Annotated[int, Field(ge=8)]
BackboneName = Annotated[str, Field(min_length=1), AfterValidator(_anchored)]

# Annotates a key that the first release lacked. Its default must do what that release did.
ADDED = "added"
SECTION_NAMES: dict[type, str] = {}  # the key that each section has in `Params`


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def key(cls, name: str) -> str:
        """Return one of its keys as `--set` takes it, for messages."""
        return f"{SECTION_NAMES[cls]}.{name}" if cls in SECTION_NAMES else name

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Return what a manifest records. It omits ADDED keys at their default, so old stages stay done."""
        fields = type(self).model_fields.items()
        unused = [
            name for name, key in fields if ADDED in key.metadata and getattr(self, name) == key.default
        ]
        settings = self.model_dump(mode="json", exclude={*left_out, *unused})
        settings |= {
            name: part.settings() for name, part in self if isinstance(part, Section) and name in settings
        }
        for key in own_code.KEYS:
            if named_code.is_reference(settings.get(key)):
                settings[key], settings[f"{key}_source"] = named_code.identify(settings[key])
        return settings

    @model_validator(mode="after")
    def _own_params_have_their_code(self) -> Self:
        for key in own_code.KEYS:
            if getattr(self, f"{key}_params", None) and not named_code.is_reference(getattr(self, key)):
                raise ValueError(f"{key}_params is for your own {key}, so set {key} to FILE:NAME beside it")
        return self
