"""Which of the four systems a code is in, from what its row says and, failing that, from the catalogues."""

import re

from nclib import icd
from nclib.data.sources.intake import Intake

GUESS = "?"  # begins the label of a value that need not be an ICD code at all
_OTHER, _UNNAMED, _AMBIGUOUS, _ASSUMED, _MALFORMED = "other", "unnamed", "ambiguous", "assumed", ""
_OIDS = {"6.90": "10cm", "6.4": "10pcs", "6.103": "9cm", "6.2": "9cm", "6.104": "9pcs", "6.3": "10"}
_KINDS = {"pcs": "pcs|proc|px|sg$|vol3", "cm": "cm|d[xg]|diag"}  # the first that matches
_NOT_ICD = "cpt|hcpc|snomed|sct|loinc|rxnorm|ndc|drg|atc|opcs|cvx|icpc|icdo|icd11|local|custom"
_VERSION = re.compile(r"(?:icd|^i?)(0?9|10|0)(?!\d)")  # 0 is ICD-10 on US claim forms


def _stated(label: str) -> list[str] | str:
    """Return the systems that a label such as 9, ICD-10, ICD9Proc or DIAGNOSIS//ICD//10 leaves open."""
    label = re.sub(r"\.0+\b", "", label.lower()) if "113883" not in label else label
    if oid := re.search(r"113883\.(6\.\d+)", label):
        label = _OIDS.get(oid[1], "local")
    letters = re.sub(r"[^a-z0-9]", "", label)
    version = _VERSION.search(letters)
    kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, letters)), "")
    if re.search(_NOT_ICD, letters):
        return _OTHER
    if not (version or kind or letters in ("", "icd")):
        return _UNNAMED
    start = "icd" if version is None else "icd9" if "9" in version[1] else "icd10"
    return [system for system in icd.SYSTEMS if system.startswith(start) and system.endswith(kind)]


def resolve(label: str, code: str, default: str | None) -> str:
    """Return a code's system, or an outcome named above. `default` supplies what the label leaves out."""
    stated = _stated(label)
    if isinstance(stated, str):
        return stated
    if default and len(stated) == len(icd.SYSTEMS):
        return default
    versions = {system[:4] for system in stated}
    if default and len(versions) > 1 and not label.startswith(GUESS):
        stated = [system for system in stated if system[:4] == default[:4]]
    guessing = label.startswith(GUESS)
    if len(stated) == 1 and not guessing:
        return stated[0]
    found = [system for system in stated if icd.is_listed(code, system)]
    if not found and ("." in code or not guessing):  # nearly any short value has a procedure's shape
        found = [system for system in stated if system.endswith("cm") and icd.is_shaped(code, system)]
    if default and len(found) > 1:
        found = [system for system in found if system[:4] == default[:4]] or found
    if len(found) > 1:
        return default if default in found else _ASSUMED if len(versions) == 1 else _AMBIGUOUS  # type: ignore[return-value]
    return found[0] if found else _OTHER if guessing else _MALFORMED


def bill(intake: Intake, rows: str, default: str | None) -> None:
    """Copy rows that have a `label` and a `code` into `billed`. Python sees each distinct pair once."""
    pairs = intake.rows(f"SELECT DISTINCT label, code FROM {rows}")
    outcomes = [(label, code, resolve(label, code, default)) for label, code in pairs]
    intake.register("outcomes", ["label", "code", "outcome"], outcomes)
    rows = f"{rows} JOIN outcomes USING (label, code)"

    def first(column: str, outcome: str) -> str:
        query = f"SELECT {column} FROM {rows} WHERE outcome = '{outcome}' ORDER BY file, row, code LIMIT 1"
        return "".join(icd.shown(value.lstrip(GUESS).strip()) for (value,) in intake.rows(query))

    cause = f"{first('label', _UNNAMED)} names no code system; write one of {', '.join(icd.SYSTEMS)}"
    intake.refuse(rows, f"outcome = '{_UNNAMED}'", cause)
    cause = f"{first('code', _AMBIGUOUS)} is a code in more than one system; give each row its system"
    intake.refuse(rows, f"outcome = '{_AMBIGUOUS}'", f"{cause}, or set data.system")
    # Under a bare "9", 3722 is diagnosis 372.2 unless the file shows that it holds undotted procedures too.
    labels = f"SELECT label FROM outcomes WHERE outcome = '{_ASSUMED}'"
    cause = f"{first('code', _ASSUMED)} could be an ICD-9 diagnosis or a procedure"
    if intake.count("outcomes", f"outcome = 'icd9pcs' AND '.' NOT IN code AND label IN ({labels})"):
        advice = "the file has both; add a column `kind` that says which"
        intake.refuse(rows, f"outcome = '{_ASSUMED}'", f"{cause}, and {advice}")
    cause += ", and is read as a diagnosis; set data.system=icd9cm if that is right"
    intake.remark("code_rows_taken_for_diagnoses", rows, f"outcome = '{_ASSUMED}'", cause)
    cause = "the code is not in ICD-9 or ICD-10, and is left out"
    intake.remark("dropped_code_rows_not_icd", rows, f"outcome = '{_OTHER}'", cause)
    kept = intake.number(f"""
        INSERT INTO billed
        SELECT patient_id, encounter_id, if(outcome = '{_ASSUMED}', 'icd9cm', outcome), code, file, row
        FROM {rows} WHERE outcome != '{_OTHER}'""")
    if not kept:
        intake.refuse(rows, "true", "neither this code nor any other is in ICD-9 or ICD-10")
