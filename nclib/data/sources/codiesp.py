"""CodiEsp: case reports with ICD-10 diagnoses and procedures, in the publisher's English translation.

A report has no patient id and no date, so it is one patient with one encounter, all under its own name.
"""

import re
from pathlib import Path

from nclib import params
from nclib.data.sources import archive, reader
from nclib.data.sources.archive import Member
from nclib.data.sources.intake import LINED, Intake
from nclib.data.sources.lists import SPLITS
from nclib.errors import UserError

_DOI = "doi:10.5281/zenodo.3837305"
_ZIP = "codiesp.zip"
_SYSTEMS = {"D": "icd10cm", "P": "icd10pcs"}
_WANTED = re.compile(
    r"(.*/|)((?:train|dev|test|background)/text_files_en/[^/]+\.txt|(train|dev|test)/\3[DP]\.tsv)"
)

# Background reports that repeat labelled ones under another name: they would leak into pretraining.
_COPIES = {
    "S0004-06142006000200010-1",
    "S1130-05582011000200007-1",
    "S0210-48062007001000004-2",
    "S1887-85712013000200013-2",
    "S0004-06142009000800012-1",
}


def download() -> Path:
    """Return the zip's path in the user's cache folder, fetching it from Zenodo the first time."""
    import pooch

    store = pooch.create(path=pooch.os_cache("notecontrast"), base_url=f"{_DOI}/")
    cached = Path(store.abspath) / _ZIP
    if cached.exists():  # pooch gives a file this name only once its checksum has matched
        return cached
    try:
        store.load_registry_from_doi()
        return Path(store.fetch(_ZIP))
    except (OSError, ValueError, KeyError) as error:
        raise UserError(
            f"CodiEsp could not be downloaded ({type(error).__name__}); "
            f"get {_ZIP} from {_DOI} and add --set data.path={_ZIP}"
        ) from None


def _find(path: Path) -> dict[str, Member]:
    """Find the English reports and the code lists, keyed as train/trainD.tsv is. Background is optional."""
    members = archive.members(path)
    matches = [match for name in members if (match := _WANTED.fullmatch(name))]
    roots = sorted({match[1] or "./" for match in matches})
    if len(roots) > 1:
        raise UserError(f"{path} has CodiEsp files under both {roots[0]} and {roots[1]}; give one of the two")
    found = {match[2]: members[match[0]] for match in matches}
    for split in SPLITS:
        for start in [*(f"{split}/{split}{kind}.tsv" for kind in _SYSTEMS), f"{split}/text_files_en/"]:
            if not any(name.startswith(start) for name in found):
                raise UserError(f"{path} has no {start}, which is part of CodiEsp")
    return found


def find(source: params.Source) -> dict[str, list[Member]]:
    return {name: [file] for name, file in _find(source.path or download()).items()}


def has(source: params.Source, what: str) -> bool:
    return True


def load_codes(intake: Intake, source: params.Source) -> None:
    """Load the codes, and the reports too, since they are the list of encounters."""
    found = _find(source.path or download())
    reports = _reports(found)
    copies = [name for name, (part, _) in reports.items() if part == "background" and name in _COPIES]
    rows = [
        (name, "train" if part == "background" else part, part, reader.read_text(file))
        for name, (part, file) in reports.items()
        if name not in copies
    ]
    intake.register("reports", ["id", "split", "part", "text"], rows)
    intake.db.execute("""
        INSERT INTO encounters SELECT id, id, NULL FROM reports;
        INSERT INTO published SELECT id, split FROM reports""")

    codes = [
        (name, split, system, code, str(file), str(row))
        for split in SPLITS
        for kind, system in _SYSTEMS.items()
        for file in [found[f"{split}/{split}{kind}.tsv"]]
        for row, name, code in reader.read_numbered_pairs(file)
    ]
    intake.register("listed", ["id", "part", "system", "written", "file", "row"], codes)
    kept = intake.number("""
        INSERT INTO billed
        SELECT id, id, system, written, file, row FROM listed JOIN reports USING (id, part)""")
    intake.counts.update(
        note_rows_read=len(reports),
        dropped_notes_copying_labelled=len(copies),
        code_rows_read=len(codes),
        dropped_code_rows_without_encounter=len(codes) - kept,
    )


def load_notes(intake: Intake, source: params.Data) -> None:
    intake.db.execute(f"""
        CREATE TABLE note_rows AS
        SELECT id AS note_id, id AS patient_id, id AS encounter_id,
               if(part = 'background', 'Background report', 'Case report') AS category,
               true AS summary, 0 AS place, {LINED.replace("{}", "text")} AS text
        FROM reports;
        CREATE OR REPLACE VIEW written_notes AS FROM note_rows""")


def _reports(found: dict[str, Member]) -> dict[str, tuple[str, Member]]:
    """Map each report's name to its part (train, dev, test or background) and its file."""
    reports: dict[str, tuple[str, Member]] = {}
    for relative, file in found.items():
        name = file.name.removesuffix(".txt")
        if name in reports:
            raise UserError(f"{file} is in {reports[name][0]} too; a report belongs to one split")
        if relative.endswith(".txt"):
            reports[name] = (relative.split("/")[0], file)
    return reports
