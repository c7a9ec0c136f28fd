"""Where the notes and codes come from."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from nclib.params.kinds import ADDED, ExistingPath, Section, Seed, Several, Share, System

Format = Literal["simulated", "codiesp", "mimic3", "mimic4", "tables", "meds", "omop"]
Lists = Literal["caml", "edin_icd9", "edin_icd10"]
Names = Several[Annotated[str, Field(min_length=1)]]  # in any case; * stands for any characters

_FORMAT_OF_LISTS = {"caml": "mimic3", "edin_icd9": "mimic4", "edin_icd10": "mimic4"}
_OWN_DATA = ("tables", "meds", "omop")
_READ_BY = {  # a key that a format would ignore is a mistake
    "notes_path": ("mimic4",),
    "files": ("tables",),
    "columns": ("tables", "meds"),
    "system": _OWN_DATA,
    "summaries": _OWN_DATA,
    "note_codes": ("meds",),
}
_PATHS = ("path", "notes_path", "gem_path", "lists_path")


class Files(Section):
    """Your files' names, where they are not notes, codes and splits."""

    notes: Names = []
    codes: Names = []
    splits: Names = []


class Columns(Section):
    """Your columns' names, where they are not these. Files may differ: list each one's name."""

    patient_id: Names = []
    encounter_id: Names = []
    text: Names = []
    category: Names = []
    code: Names = []  # every column that matches is read, as claims have ten codes a row
    system: Names = []
    kind: Names = []  # diagnosis or procedure, where the system is only a version
    date: Names = []
    split: Names = []


class Source(Section):
    format: Format = "simulated"
    path: ExistingPath | None = None
    patients: Annotated[int, Field(ge=20)] = 1000  # simulated only
    seed: Seed = 0  # of the simulation, the patient split and the ICD-9 to ICD-10 draw
    files: Annotated[Files, ADDED] = Files()
    columns: Annotated[Columns, ADDED] = Columns()
    system: Annotated[System | None, ADDED] = None  # of codes whose row does not say
    date_order: Annotated[Literal["day_first", "month_first"] | None, ADDED] = None

    @model_validator(mode="after")
    def _keys_suit_format(self) -> Self:
        if self.format not in ("simulated", "codiesp") and self.path is None:
            whose = "the PhysioNet" if self.format.startswith("mimic") else "your"
            raise ValueError(f"format {self.format} needs a path, to {whose} folder or zip")
        if self.format == "simulated" and self.path is not None:
            raise ValueError("format simulated reads no path; set the format of your files too")
        for name, key in type(self).model_fields.items():
            if self.format not in _READ_BY.get(name, [self.format]) and getattr(self, name) != key.default:
                raise ValueError(f"{name} is for format {' or '.join(_READ_BY[name])}, not {self.format}")
        return self

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Without paths: files count by their contents."""
        return super().settings(*_PATHS, *left_out)


class Data(Source):
    open: bool = False  # only open data may be quoted in a notebook
    dev_share: Share = 0.1  # of patients, where the source has no published split
    test_share: Share = 0.1
    gem_path: ExistingPath | None = None  # CMS's ICD-9 to ICD-10 file, in place of the bundled table
    histories: Source | None = None  # code histories from elsewhere than the notes
    lists: Annotated[Lists | None, ADDED] = None  # the literature's admissions for each task and split
    lists_path: Annotated[ExistingPath | None, ADDED] = None  # their files, in place of a download
    notes_path: Annotated[ExistingPath | None, ADDED] = None  # MIMIC-IV-Note is a download of its own
    summaries: Annotated[Names, ADDED] = []  # categories of note that codes describe; none means all
    note_codes: Annotated[Names, ADDED] = ["*note*", "*summary*", "LOINC/18842-5"]  # MEDS events

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share leave no training patients")
        return self

    @model_validator(mode="after")
    def _lists_suit_format(self) -> Self:
        if self.lists and self.format != _FORMAT_OF_LISTS[self.lists]:
            raise ValueError(
                f"lists {self.lists} name admissions of format {_FORMAT_OF_LISTS[self.lists]}; "
                f"for {self.format}, set data.lists=null"
            )
        if self.lists_path and not self.lists:
            raise ValueError("lists_path is set but lists is not: choose caml, edin_icd9 or edin_icd10")
        return self

    def settings(self, *left_out: str) -> dict[str, Any]:
        settings = super().settings("open", *left_out)
        if self.histories and "histories" in settings:
            settings["histories"] = self.histories.settings()
        return settings
