"""The only package that knows a cohort's formats. Each one's module fills the tables of `intake.TABLES`.

Such a module has `find` (its files), `has` (any notes? any codes?), `load_codes` and `load_notes`.
One that can have evidence also has `load_evidence`.
None imports DuckDB at the top, as the command line imports this package and should start quickly.
"""

from pathlib import Path
from types import ModuleType

from nclib import params
from nclib.code_systems import CodeSystem
from nclib.intake import code_tables
from nclib.intake.database import TABLES, Intake
from nclib.intake.files import archive
from nclib.intake.sources import codiesp, lists, meds, mimic, omop, pubmed, tables
from nclib.simulate import simulated

_FORMATS: dict[str, tuple[ModuleType, str]] = {
    "simulated": (mimic, "simulated cohort"),
    "codiesp": (codiesp, "CodiEsp"),
    "pubmed": (pubmed, "PubMed abstracts"),
    "mimic3": (mimic, "MIMIC-III"),
    "mimic4": (mimic, "MIMIC-IV"),
    "tables": (tables, "your tables"),
    "meds": (meds, "your MEDS data"),
    "omop": (omop, "your OMOP data"),
}


def files(source: params.Source) -> list[Path]:
    """List the user's files that a source is read from, with its lists. A missing one is a UserError.

    `data.histories` is a source of its own, and `data.gem_path` is not of any source.
    """
    if source.path is None:
        return []
    found = [file for each in _FORMATS[source.format][0].find(source).values() for file in each]
    found += lists.find(source) if isinstance(source, params.Data) else []
    return sorted({archive.holder(file) for file in found})


def code_system(data: params.Data) -> CodeSystem | None:
    """Return the system that the data's codes are of, or None for the US editions."""
    if data.format == "pubmed" and data.code_system is None:
        return pubmed.mesh()
    return code_tables.declared(data.code_system)


def has_notes(source: params.Source) -> bool:
    """Tell from the start of its files whether a source has notes. `data.histories` gives only codes."""
    if not isinstance(source, params.Data):
        return False
    return source.path is None or _FORMATS[source.format][0].has(source, "notes")


def has_codes(source: params.Source) -> bool:
    """Tell whether this source itself has codes, whatever `data.histories` has."""
    return source.path is None or _FORMATS[source.format][0].has(source, "codes")


def is_simulated(source: params.Source) -> bool:
    """Tell whether a source is the simulated cohort, or files that `simulated` wrote and marked."""
    if source.format not in ("mimic3", "mimic4", "tables"):
        return source.format == "simulated"
    beside = [each[0].parent for each in _FORMATS[source.format][0].find(source).values() if each]
    return any((folder / simulated.MARKER).exists() for folder in beside)  # type: ignore[operator]


def title(source: params.Source) -> str:
    """Name a source for tables and figures, so that simulated data is called so wherever it shows."""
    name = _FORMATS[source.format][1]
    if source.path and is_simulated(source):
        return "simulated tables" if source.format == "tables" else f"simulated files in {name}'s layout"
    histories = getattr(source, "histories", None)
    if histories and is_simulated(histories) and source.format != "simulated":
        return f"{name}, simulated code histories"
    return name


def load_codes(intake: Intake, source: params.Source) -> params.Source:
    """Make and fill the tables in the current schema, and return the source that `load_notes` takes."""
    intake.db.execute(TABLES)
    if source.format == "simulated":
        path = intake.folder / ("simulated" if isinstance(source, params.Data) else "simulated_histories")
        simulated.write(path, source.patients, source.seed)
        source = source.model_copy(update={"format": "mimic3", "path": path})
    _FORMATS[source.format][0].load_codes(intake, source)
    return source


def load_evidence(intake: Intake, source: params.Data) -> None:
    """Make `evidence_rows`: patient_id, which may be null, encounter_id, code, phrase, file and row."""
    _FORMATS[source.format][0].load_evidence(intake, source)


def load_notes(intake: Intake, source: params.Source) -> None:
    """Load the notes. This is a separate step, so that faults in the codes show before gigabytes are read."""
    if isinstance(source, params.Data):
        _FORMATS[source.format][0].load_notes(intake, source)


def unlinkable(data: params.Data) -> list[str]:
    """Warn if test patients, who are kept out of `data.histories` by id, may have other ids there."""
    if data.histories is None or "simulated" in (data.format, data.histories.format):
        return []
    if {data.format, data.histories.format} == {"mimic3", "mimic4"}:
        return [
            "MIMIC-III and MIMIC-IV share patients under ids that cannot be linked, so the code histories "
            "may hold test patients' admissions, and no audit can tell"
        ]
    if is_simulated(data.histories) or data.histories.path == data.path:
        return []
    return ["test patients are kept out of data.histories by id: one who has another id there is not found"]
