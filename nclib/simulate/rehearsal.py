"""Simulated files in the layouts of MIMIC-III, MIMIC-IV and the published lists, to rehearse a run on."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from random import Random

import pyarrow as pa
from pyarrow import feather

from nclib import icd
from nclib.data import labels
from nclib.errors import UserError
from nclib.intake import gem
from nclib.intake.sources.lists import FILES, SPLITS
from nclib.simulate import simulated
from nclib.simulate.simulated import Row

_MIMIC4 = {
    "hosp/admissions": "subject_id hadm_id admittime dischtime deathtime admission_type admit_provider_id "
    "admission_location discharge_location insurance language marital_status race edregtime edouttime "
    "hospital_expire_flag",
    "hosp/diagnoses_icd": "subject_id hadm_id seq_num icd_code icd_version",
    "hosp/procedures_icd": "subject_id hadm_id seq_num chartdate icd_code icd_version",
    "note/discharge": "note_id subject_id hadm_id note_type note_seq charttime storetime text",
}
_OWN_TABLES = {
    "notes": "patient_id encounter_id text",
    "codes": "patient_id encounter_id date code system age",
}
_ICD10_PROCEDURES = {  # one of the ICD-10-PCS codes that each simulated procedure could be
    "3722": "4A023N7", "3607": "027034Z", "3783": "0JH606Z", "9604": "0BH17EZ", "3491": "0W993ZZ",
    "3404": "0W9930Z", "3324": "0B938ZX", "4513": "0DJ08ZZ", "4523": "0DJD8ZZ", "5123": "0FT44ZZ",
    "5300": "0YQ50ZZ", "3995": "5A1D70Z", "0331": "009U3ZX", "0309": "009T0ZZ", "8191": "0R903ZZ",
    "8152": "0SRA009", "4131": "07DR3ZX", "3893": "02H633Z", "8659": "0HQ0XZZ", "9904": "30233N1",
}  # fmt: skip
_TABLES = [  # every file of any layout, but for the markers
    *(f"{table}.csv.gz" for table in [*simulated.COLUMNS, *_MIMIC4, *_OWN_TABLES]),
    *(f"lists/{address.rpartition('/')[2]}" for addresses in FILES.values() for address in addresses),
]
_NOTICE = "These lists are of simulated admissions.\n"


def write(folder: Path, layout: str, patients: int, seed: int = 0) -> None:
    """Write a cohort in the layout `mimic3` or `mimic4`, with its lists in `lists/`, or as `tables`."""
    if patients < 20:
        raise UserError("a simulated cohort needs at least 20 patients")
    _require_only_our_files(folder)
    marker = folder / "lists" / simulated.MARKER
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.write_bytes(_NOTICE.encode())
    if layout == "mimic3":
        simulated.write(folder, patients, seed)
        _caml_and_kept(folder / "lists", patients, seed)
    elif layout == "tables":
        simulated.write_tables(folder, _OWN_TABLES, _as_tables(patients, seed), _field)
    else:
        simulated.write_tables(folder, _MIMIC4, _as_mimic4(patients, seed), _field)
        _edin(folder / "lists", patients, seed)
    checksums = [f"{_checksum(folder / name)} {name}\n" for name in _TABLES if (folder / name).exists()]
    marker.write_bytes((_NOTICE + "".join(checksums)).encode())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_only_our_files(folder: Path) -> None:
    """Refuse a folder with any file that no simulation wrote, even under a simulated file's name."""
    if folder.is_file():
        raise UserError(f"{folder} is a file; give a new folder")
    marker = folder / "lists" / simulated.MARKER
    recorded = marker.read_bytes() if marker.is_file() else b""
    for path in sorted(folder.rglob("*")):
        if path.is_dir() and not path.is_symlink():
            continue
        name = path.relative_to(folder).as_posix()
        is_ours = recorded and not path.is_symlink() and (name in _TABLES or path.name == simulated.MARKER)
        if is_ours and name in _TABLES and recorded != _NOTICE.encode():  # one that was stopped has no sums
            is_ours = f"{_checksum(path)} {name}".encode() in recorded
        if not is_ours:
            raise UserError(f"{folder} has other files in it, such as {name}; give a new folder")


def _split(patient: object) -> str | None:
    """Return a patient's split. One in twenty is on no list, like real patients without a summary."""
    return [*["train", "test", "train", "dev", "train", "train"] * 3, "train", None][int(str(patient)) % 20]


def _label(table: str, row: Row) -> str:
    """Spell a row's code as the literature read it: a procedure as a number, so that 03.31 is 33.1."""
    system = "icd9cm" if table == "DIAGNOSES_ICD" else "icd9pcs"
    return labels.of(system, icd.dotted(str(row["ICD9_CODE"]), system), "literature").partition(":")[2]


def _caml_and_kept(folder: Path, patients: int, seed: int) -> None:
    billed: dict[str | None, dict[tuple, list[str]]] = defaultdict(lambda: defaultdict(list))
    for table, row in simulated.rows(patients, seed):
        if "ICD9_CODE" in row:
            billed[_split(row["SUBJECT_ID"])][row["SUBJECT_ID"], row["HADM_ID"]].append(_label(table, row))
    train, dev, test = (Counter(code for codes in billed[s].values() for code in codes) for s in SPLITS)
    common = {code for code, _ in train.most_common(50)}
    shared = sorted(train.keys() & test.keys(), key=lambda code: (train[code], code))
    rare = set(shared[:49] + [code for code in shared[49:] if code in dev][:1])  # so that dev has one
    script = ['"""Simulated admissions, in the layout of KEPT\'s file."""']
    for split in SPLITS:
        stays = billed[split]
        top = [stay for stay, codes in stays.items() if common & set(codes)]
        del top[2::3]  # CAML's top-50 lists, too, have only some of the admissions with such a code
        for size, chosen in [("full", list(stays)), ("50", top)]:
            text = "".join(f"{admission}\n" for _, admission in chosen)
            (folder / f"{split}_{size}_hadm_ids.csv").write_text(text, encoding="utf-8")
        found = {stay: [code for code in codes if code in rare] for stay, codes in stays.items()}
        script.append(f"{split}_ids = {[f'{p}_{a}' for (p, a), codes in found.items() if codes]}")
        script.append(f"{split}_labels = {[';'.join(codes) for codes in found.values() if codes]}")
    (folder / "collectrare50data.py").write_text("\n".join(script) + "\n", encoding="utf-8")


def _field(value: object) -> str:
    """Write a CSV value as MIMIC-IV does, with quotes only where they are needed."""
    text = "" if value is None else str(value)
    return '"' + text.replace('"', '""') + '"' if re.search('[",\n]', text) else text


def _as_tables(patients: int, seed: int) -> Iterator[tuple[str, Row]]:
    """Yield the cohort as a hospital's own export. The ages are drawn at random, and decide nothing."""
    births: dict[object, int] = {}
    stay: Row = {}
    for table, row in simulated.rows(patients, seed):
        patient = row["SUBJECT_ID"]
        ids = {"patient_id": patient, "encounter_id": row["HADM_ID"]}
        if table == "ADMISSIONS":
            start = datetime.fromisoformat(str(row["ADMITTIME"]))
            born = births.setdefault(patient, start.year - Random(f"{seed} {patient}").randint(18, 85))
            stay = {"date": start.date(), "age": start.year - born}
        elif row.get("CATEGORY") == "Discharge summary":
            yield "notes", ids | {"text": row["TEXT"]}
        elif "ICD9_CODE" in row:
            system = "icd9cm" if table == "DIAGNOSES_ICD" else "icd9pcs"
            yield "codes", ids | stay | {"code": icd.dotted(str(row["ICD9_CODE"]), system), "system": system}


def _as_mimic4(patients: int, seed: int) -> Iterator[tuple[str, Row]]:
    """Yield the cohort as MIMIC-IV's rows. Up to two first admissions are in ICD-9, the rest in ICD-10."""
    stays: Counter[object] = Counter()
    note: Row = {}
    for table, upper in simulated.rows(patients, seed):
        row = {name.lower(): value for name, value in upper.items()}
        patient = int(str(row["subject_id"]))
        if row["hadm_id"] is None or row.get("category", "Discharge summary") != "Discharge summary":
            continue
        row |= {"subject_id": 10_000_000 + patient, "hadm_id": 20_000_000 + int(str(row["hadm_id"]))}
        if table == "ADMISSIONS":
            if note:
                yield "note/discharge", note
            stays[patient] += 1
            admission = row
            note = {}
            yield "hosp/admissions", row | {"race": "UNKNOWN"}
        elif table == "NOTEEVENTS":  # an admission has one row here, addenda included
            text = str(note.get("text", "")) + re.sub(r"\[\*\*.*?\*\*\]", "___", str(row["text"]))
            note_id = f"{row['subject_id']}-DS-{stays[patient]}"
            note = row | {"note_id": note_id, "note_type": "DS", "text": text}
            note |= {"note_seq": stays[patient], "charttime": admission["dischtime"]}
        elif "icd9_code" in row:
            version = 9 if stays[patient] <= patient % 3 else 10
            row |= {"icd_version": version, "chartdate": str(admission["admittime"])[:10]}
            for code in _codes(table, str(row["icd9_code"]), version):
                yield f"hosp/{table.lower()}", row | {"icd_code": code}
    yield "note/discharge", note


def _codes(table: str, icd9: str, version: int) -> list[str]:
    if version == 9:
        return [icd9]
    if table == "PROCEDURES_ICD":
        return [_ICD10_PROCEDURES[icd9]]
    return [code.replace(".", "") for codes in gem.targets(icd9)[:1] for code in codes]


def _edin(folder: Path, patients: int, seed: int) -> None:
    splits: dict[object, dict[object, str]] = {9: {}, 10: {}}
    for _, row in _as_mimic4(patients, seed):
        if "icd_code" in row and (split := _split(row["subject_id"])):
            splits[row["icd_version"]][row["hadm_id"]] = split.replace("dev", "val")
    for version, admissions in splits.items():
        table = pa.table({"_id": list(admissions), "split": list(admissions.values())})
        feather.write_feather(table, folder / f"mimiciv_icd{version}_split.feather")
