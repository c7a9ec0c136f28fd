"""Where the notes and codes come from."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from nclib.params.kinds import ExistingPath, Section, Seed, Share


class Source(Section):
    format: Literal["simulated", "codiesp", "mimic3"] = "simulated"
    path: ExistingPath | None = None
    patients: Annotated[int, Field(ge=20)] = 1000  # simulated only
    seed: Seed = 0  # of the simulation, the patient split and the ICD-9 to ICD-10 draw

    @model_validator(mode="after")
    def _path_suits_format(self) -> Self:
        if self.format == "mimic3" and self.path is None:
            raise ValueError("format mimic3 needs a path, to the PhysioNet folder or zip")
        if self.format == "simulated" and self.path is not None:
            raise ValueError("format simulated reads no path; set the format of your files too")
        return self


class Data(Source):
    open: bool = False  # only open data may be quoted in a notebook
    dev_share: Share = 0.1  # of patients, where the source has no published split
    test_share: Share = 0.1
    gem_path: ExistingPath | None = None  # CMS's ICD-9 to ICD-10 file, in place of the bundled table
    histories: Source | None = None  # code histories from elsewhere than the notes

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share leave no training patients")
        return self
