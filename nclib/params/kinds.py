"""What a param can be, and what a section of them is."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

TINY = "tiny"  # the backbone that is made on the spot
T = TypeVar("T")
ModelName = Literal["notelm_4k", "notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]
System = Literal["icd10cm", "icd10pcs", "icd9cm", "icd9pcs"]


def _existing(path: Path) -> Path:
    if not path.expanduser().exists():
        raise ValueError(f"{path} does not exist")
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


ExistingPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_existing)]
Several = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_distinct)]
Rate = Annotated[float, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Length = Annotated[int, Field(ge=8)]
BackboneName = Annotated[str, Field(min_length=1), AfterValidator(_anchored)]

# Annotates a key that the first release lacked. Its default must do what that release did.
ADDED = "added"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Return what a manifest records. It omits ADDED keys at their default, so old stages stay done."""
        fields = type(self).model_fields.items()
        unused = [
            name for name, key in fields if ADDED in key.metadata and getattr(self, name) == key.default
        ]
        return self.model_dump(mode="json", exclude={*left_out, *unused})
