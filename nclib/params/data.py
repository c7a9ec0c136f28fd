"""Where the notes and codes come from."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from nclib.params.kinds import ADDED, Fraction, InputPath, Section, Seed, Several
from nclib.settings import System

Format = Literal["simulated", "codiesp", "pubmed", "mimic3", "mimic4", "tables", "meds", "omop"]
Lists = Literal["caml", "edin_icd9", "edin_icd10"]
CodeSystemName = Literal["icd10who", "icd10cm"]
Names = Several[Annotated[str, Field(min_length=1)]]  # in any case; * stands for any characters

_FORMAT_OF_LISTS = {"caml": "mimic3", "edin_icd9": "mimic4", "edin_icd10": "mimic4"}
_OWN_DATA = ("tables", "meds", "omop")
_READ_BY = {  # a key that a format would ignore is a mistake
    "notes_path": ("mimic4",),
    "files": ("tables",),
    "extra_columns": ("tables",),
    "columns": ("tables", "meds"),
    "system": _OWN_DATA,
    "code_system": (*_OWN_DATA, "pubmed"),
    "summaries": _OWN_DATA,
    "note_codes": ("meds",),
}
TRANSLATION = "[translation]"  # the line between a note and its translation
_LANGUAGES = {"codiesp": ["en", "es"], "simulated": ["en"], "mimic3": ["en"], "mimic4": ["en"]}
_PATHS = ("path", "notes_path", "gem_path", "lists_path")


class Files(Section):
    """The names of your files, if they are not notes, codes and splits. `*` stands for any characters."""

    notes: Names = []
    """Files with these names hold the notes."""
    codes: Names = []
    """Files with these names hold the codes."""
    splits: Names = []
    """Files with these names assign the splits."""
    evidence: Annotated[Names, ADDED] = []
    """Files with these names hold the phrases that justify the codes. None is read unless it is named."""
    titles: Annotated[Names, ADDED] = []
    """Files with these names are a dictionary of `code` and `title`. None is read unless it is named."""


class Columns(Section):
    """The names of your columns, if they differ from these keys. If files differ, list each one's name."""

    patient_id: Names = []
    """This column identifies the patient."""
    encounter_id: Names = []
    """This column identifies the encounter."""
    text: Names = []
    """This column holds the text of a note."""
    category: Names = []
    """This column holds the category of a note."""
    code: Names = []
    """These columns hold codes. Every one that matches is read, since a claim has many codes in a row."""
    system: Names = []
    """This column names the code system."""
    kind: Names = []
    """This column says diagnosis or procedure, where the system is only a version number."""
    date: Names = []
    """This column holds the date."""
    split: Names = []
    """This column names the split."""
    phrase: Annotated[Names, ADDED] = []
    """This column of the evidence holds the note's words."""
    note_id: Annotated[Names, ADDED] = []
    """This column identifies a note that is split over several rows."""
    line: Annotated[Names, ADDED] = []
    """This column numbers the rows of such a note."""


class Source(Section):
    """A source of patients. As `data.histories`, it supplies the code encoder's histories."""

    format: Format = "simulated"
    """The source has this format."""
    path: InputPath | None = None
    """The source's files are in this folder or zip."""
    patients: Annotated[int, Field(ge=20)] = 1000
    """The format `simulated` makes this many patients."""
    seed: Seed = 0
    """This seed draws the simulation, the split of patients and the mapping from ICD-9 to ICD-10."""
    files: Annotated[Files, ADDED] = Files()
    columns: Annotated[Columns, ADDED] = Columns()
    system: Annotated[System | None, ADDED] = None
    """A code whose row names no system belongs to this one."""
    date_order: Annotated[Literal["day_first", "month_first"] | None, ADDED] = None
    """A date such as 03/04/2020 is read in this order."""
    day_numbers: Annotated[Literal["spreadsheet", "sas", "r"] | None, ADDED] = None
    """A date such as 21915 counts days from 1899 (`spreadsheet`), 1960 (`sas`, also Stata) or 1970 (`r`)."""
    extra_columns: Annotated[Names, ADDED] = []
    """These columns of numbers in the codes table, such as age, reach your own code encoder."""

    @model_validator(mode="after")
    def _keys_suit_format(self) -> Self:
        if self.format not in ("simulated", "codiesp", "pubmed") and self.path is None:
            whose = "the PhysioNet" if self.format.startswith("mimic") else "your"
            raise ValueError(f"format {self.format} needs a path, to {whose} folder or zip")
        if self.format == "simulated" and self.path is not None:
            raise ValueError("format simulated reads no path; set the format of your files too")
        for name, key in type(self).model_fields.items():
            if self.format not in _READ_BY.get(name, [self.format]) and getattr(self, name) != key.default:
                raise ValueError(f"{name} is for format {' or '.join(_READ_BY[name])}, not {self.format}")
        return self

    def settings(self, *left_out: str) -> dict[str, Any]:
        """Leave out the paths, since files count by their contents."""
        return super().settings(*_PATHS, *left_out)


class Data(Source):
    """Where the notes and their codes come from, and how they are split."""

    open: bool = False
    """If true, notebooks may quote a note. It holds only for the files that it was said of."""
    open_digest: str | None = None
    """A run writes here the hash of the files that `open` was said of. `--set data.open=true` renews it."""
    code_system: Annotated[CodeSystemName | InputPath | None, Field(union_mode="left_to_right"), ADDED] = None
    """The codes are of `icd10who`, or of the system in this table. If null, of the US editions of ICD."""
    language: Annotated[str, Field(pattern="^[a-z]{2,3}$"), ADDED] = "en"
    """The coder reads the notes as this language. For CodiEsp, `es` takes the originals and evidence."""
    translated: Annotated[bool, ADDED] = False
    """If true, each note is followed by a line `[translation]` and its English translation."""
    dev_share: Fraction = 0.1
    """This fraction of the patients goes to dev, if the source has no published split."""
    test_share: Fraction = 0.1
    """This fraction of the patients goes to test, if the source has no published split."""
    gem_path: InputPath | None = None
    """CMS's ICD-9 to ICD-10 mapping is read from this file, in place of the bundled table."""
    histories: Source | None = None
    lists: Annotated[Lists | None, ADDED] = None
    """These published lists choose the admissions of each task and split."""
    lists_path: Annotated[InputPath | None, ADDED] = None
    """The published lists are read from this folder, in place of a download."""
    notes_path: Annotated[InputPath | None, ADDED] = None
    """MIMIC-IV-Note is read from this path, if it is not under `data.path`."""
    summaries: Annotated[Names, ADDED] = []
    """The codes describe the notes of these categories. An empty list means every note."""
    note_codes: Annotated[Names, ADDED] = ["*note*", "*summary*", "LOINC/18842-5"]
    """MEDS events with these codes are notes."""

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share leave no training patients")
        return self

    @model_validator(mode="after")
    def _language_suits_format(self) -> Self:
        if self.language not in _LANGUAGES.get(self.format, [self.language]):
            raise ValueError(f"format {self.format} has no notes in the language {self.language}")
        if self.translated and self.language == "en":
            raise ValueError("translated is for notes in another language; set data.language too")
        return self

    @model_validator(mode="after")
    def _has_one_system(self) -> Self:
        if self.code_system not in (None, "icd10cm") and (self.system or self.gem_path):
            raise ValueError(
                "system and gem_path are for the US editions of ICD, and code_system names another"
            )
        return self

    @model_validator(mode="after")
    def _extras_are_of_one_source(self) -> Self:
        if self.histories and (self.extra_columns or self.histories.extra_columns):
            raise ValueError("extra_columns cannot be joined to the second source that histories names")
        return self

    @property
    def has_evidence(self) -> bool:
        return bool(self.files.evidence) or (self.format, self.language) == ("codiesp", "es")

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
        settings = super().settings("open", "open_digest", *left_out)
        if isinstance(self.code_system, Path):  # the file counts by its contents, and names the system
            settings["code_system"] = self.code_system.name
        return settings
