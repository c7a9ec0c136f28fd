"""CodiEsp: case reports with ICD-10 diagnoses and procedures, in Spanish or its English translation.

A report has no patient id and no date, so it is one patient with one encounter, all under its own name.
"""

import re
from pathlib import Path

import pooch

from nclib import params
from nclib.data.cleaning import LINED
from nclib.errors import UserError
from nclib.intake import answers
from nclib.intake.database import Intake
from nclib.intake.files import archive, reader
from nclib.intake.files.archive import Member
from nclib.intake.sources.lists import SPLITS

_DOI = "doi:10.5281/zenodo.3837305"
_ZIP = "codiesp.zip"
_SYSTEMS = {"D": "icd10cm", "P": "icd10pcs"}
_LAYOUTS = {"en": ("text_files_en", "DP"), "es": ("text_files", "DPX")}  # the X lists quote the Spanish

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


def _find(source: params.Source, language: str = "") -> dict[str, Member]:
    """Find the reports and the lists, keyed as train/trainD.tsv is. Background is optional."""
    path = source.path or download()
    folder, kinds = _LAYOUTS[language or getattr(source, "language", "en")]
    wanted = rf"(.*/|)((?:train|dev|test|background)/{folder}/[^/]+\.txt|(train|dev|test)/\3[{kinds}]\.tsv)"
    members = archive.members(path)
    matches = [match for name in members if (match := re.fullmatch(wanted, name))]
    roots = sorted({match[1] or "./" for match in matches})
    if len(roots) > 1:
        raise UserError(f"{path} has CodiEsp files under both {roots[0]} and {roots[1]}; give one of the two")
    found = {match[2]: members[match[0]] for match in matches}
    for split in SPLITS:
        for start in [*(f"{split}/{split}{kind}.tsv" for kind in kinds), f"{split}/{folder}/"]:
            if not any(name.startswith(start) for name in found):
                raise UserError(f"{path} has no {start}, which is part of CodiEsp")
    return found


def find(source: params.Source) -> dict[str, list[Member]]:
    translations = _find(source, "en") if getattr(source, "translated", False) else {}
    return {name: [file] for name, file in (_find(source) | translations).items()}


def has(source: params.Source, what: str) -> bool:
    return True


def load_codes(intake: Intake, source: params.Source) -> None:
    """Load the codes, and the reports too, since they are the list of encounters."""
    found = _find(source)
    reports = _reports(found)
    copies = [name for name, (part, _) in reports.items() if part == "background" and name in _COPIES]
    texts = {name: reader.read_text(file) for name, (_, file) in reports.items()}
    if getattr(source, "translated", False):
        english = _reports(_find(source, "en"))
        if untranslated := texts.keys() - english.keys():
            raise UserError(f"{reports[min(untranslated)][1]} has no translation in text_files_en")
        for name, text in texts.items():
            texts[name] = f"{text.rstrip()}\n\n{params.TRANSLATION}\n{reader.read_text(english[name][1])}"
    rows = [
        (name, "train" if part == "background" else part, part, texts[name])
        for name, (part, _) in reports.items()
        if name not in copies
    ]
    intake.register("reports", ["id", "split", "part", "text"], rows)
    intake.db.execute("""
        INSERT INTO encounters SELECT id, id, NULL FROM reports;
        INSERT INTO published SELECT id, split FROM reports""")

    lists = [(found[f"{s}/{s}{kind}.tsv"], s, system) for s in SPLITS for kind, system in _SYSTEMS.items()]
    intake.register("code_lists", ["file", "part", "system"], [(str(file), *rest) for file, *rest in lists])
    answers.load(intake, [file for file, _, _ in lists])
    answers.rank(intake, "report")
    read = intake.count("answers", "code IS NOT NULL")
    kept = intake.number("""
        INSERT INTO billed SELECT id, id, system, code, file, row
        FROM answers JOIN code_lists USING (file) JOIN reports USING (id, part) WHERE code IS NOT NULL""")
    intake.counts.update(
        note_rows_read=len(reports),
        dropped_notes_copying_labelled=len(copies),
        code_rows_read=read,
        dropped_code_rows_without_encounter=read - kept,
    )


def load_evidence(intake: Intake, source: params.Data) -> None:
    found = _find(source)
    rows = []
    for file in (found[f"{split}/{split}X.tsv"] for split in SPLITS):
        for row, line in enumerate(reader.read_lines(file), 1):
            if len(cells := line.split("\t")) == 5:
                rows.append((cells[0], cells[0], cells[2], cells[3], str(file), -row))
            elif line.strip():
                raise UserError(f"{file}, row {row}: expected a report, a kind, a code, a phrase and offsets")
    names = ["patient_id", "encounter_id", "code", "phrase", "file", "row"]
    intake.register("evidence_rows", names, rows, row="int64")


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
