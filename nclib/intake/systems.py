"""Which of the four systems a code is in, from what its row says and, failing that, from the catalogues."""

import math
import re
from typing import NamedTuple

from nclib import icd
from nclib.code_systems import WHO, CodeSystem
from nclib.icd import Standing
from nclib.intake.database import Intake

GUESS = "?"  # begins the label of a value that need not be an ICD code at all
_OTHER, _UNNAMED, _AMBIGUOUS, _ASSUMED, _MALFORMED = "other", "unnamed", "ambiguous", "assumed", ""
_AMBIGUOUS_FRACTION = 0.01  # of the rows. Up to this, those that nothing settles are left out.
_LACKING_FRACTION = (
    0.05  # of the rows. Up to this, codes that the declared system lacks are local or mistyped.
)
_SETTLED = {
    "encounter": "in the version of its encounter's other codes",
    "completeness": "in the version in which it is complete",
    "default": "as data.system says, though the data has both versions",
}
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
    words = letters if version else label.strip()  # else two words could make a cm between them
    kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), "")
    if re.search(_NOT_ICD, letters):
        return _OTHER
    if not (version or kind or letters in ("", "icd")):
        return _UNNAMED
    start = "icd" if version is None else "icd9" if "9" in version[1] else "icd10"
    return [system for system in icd.SYSTEMS if system.startswith(start) and system.endswith(kind)]


def allows(label: str, system: str) -> bool:
    return isinstance(stated := _stated(label), list) and system in stated


def _listing(stated: list[str], code: str, guessing: bool) -> list[str]:
    """Return the systems that have the code or, if none has, those to which it could have belonged."""
    if found := [system for system in stated if icd.is_listed(code, system)]:
        return found
    # We have one edition of the procedures, and nearly any short value has a procedure's shape. So a retired
    # one must show more: its dot, a code below it, or seven characters that begin with a table's three.
    least = {
        "icd9pcs": Standing.ANCESTOR if "." in code else Standing.BRANCH if len(code) == 3 else None,
        "icd10pcs": Standing.ANCESTOR if len(code) == 7 and not (guessing and code.isdigit()) else None,
    }
    if "." in code or not guessing:
        least |= dict.fromkeys(["icd10cm", "icd9cm"], Standing.UNKNOWN)
    found = [system for system in stated if icd.standing(code, system) >= (least.get(system) or math.inf)]
    best = max((icd.standing(code, system) for system in found), default=None)
    found = [system for system in found if icd.standing(code, system) == best]
    return [system for system in found if system.endswith("cm")] or found


def resolve(label: str, code: str, default: str | None) -> str:
    """Return a code's system, or an outcome named above. `default` supplies what the label leaves out."""
    stated = _stated(label)
    if isinstance(stated, str):
        return stated
    if default and len(stated) == len(icd.SYSTEMS):
        return default
    versions = {system[:4] for system in stated}
    guessing = label.startswith(GUESS)
    if default and len(versions) > 1 and not guessing:
        stated = [system for system in stated if system[:4] == default[:4]]
    if len(stated) == 1 and not guessing:
        return stated[0]
    found = _listing(stated, code, guessing)
    if default and len(found) > 1:
        found = [system for system in found if system[:4] == default[:4]] or found
    if len(found) > 1:
        return default if default in found else _ASSUMED if len(versions) == 1 else _AMBIGUOUS  # type: ignore[return-value]
    return found[0] if found else _OTHER if guessing else _MALFORMED


def bill(intake: Intake, rows: str, default: str | None) -> None:
    """Copy rows that have a `label` and a `code` into `billed`. Python sees each distinct pair once."""
    if intake.code_system:
        return _bill_in(intake.code_system, intake, rows)
    rows = _with_outcomes(intake, rows, default)

    def first(column: str, condition: str) -> str:
        query = f"SELECT {column} FROM {rows} WHERE {condition} ORDER BY file, row, code LIMIT 1"
        return "".join(icd.shown(value.lstrip(GUESS).strip()) for (value,) in intake.rows(query))

    unnamed, ambiguous, assumed = (f"outcome = '{each}'" for each in (_UNNAMED, _AMBIGUOUS, _ASSUMED))
    cause = f"{first('label', unnamed)} names no US edition of ICD; "
    cause += f"write one of {', '.join(icd.SYSTEMS)} or, {icd.DECLARE}"
    intake.refuse(rows, unnamed, cause)
    cause = f"{first('code', ambiguous)} is a code in more than one system"
    if intake.count(rows, ambiguous) > _AMBIGUOUS_FRACTION * intake.count(rows):
        intake.refuse(rows, ambiguous, f"{cause}; {_advice(intake)}")
    intake.remark("dropped_code_rows_ambiguous", rows, ambiguous, f"{cause}, and is left out")
    for how, finding in _SETTLED.items():
        settled = f"how = '{how}'"
        cause = f"{first('code', settled)} is a code in ICD-9 and in ICD-10, and is read {finding}"
        intake.remark(f"code_rows_settled_by_{how}", rows, settled, cause)
    # Under a bare "9", 3722 is diagnosis 372.2 unless the file shows that it holds undotted procedures too.
    labels = f"SELECT label FROM outcomes WHERE plain = '{_ASSUMED}'"
    cause = f"{first('code', assumed)} could be an ICD-9 diagnosis or a procedure"
    if intake.count("outcomes", f"plain = 'icd9pcs' AND '.' NOT IN code AND label IN ({labels})"):
        intake.refuse(rows, assumed, f"{cause}, and the file has both; add a column `kind` that says which")
    cause += ", and is read as a diagnosis; set data.system=icd9cm if the file has no procedure"
    intake.remark("code_rows_taken_for_diagnoses", rows, assumed, cause)
    if not intake.count("outcomes", r"regexp_matches(code, '^0\d+\.')"):  # else zeros were not lost
        cause = f"{first('code', 'lacks_zero')} is read as a procedure by its dot, but could be a diagnosis "
        cause += "that lost its leading zero; export the codes as text, or add a column `kind`"
        intake.remark("code_rows_taken_for_procedures", rows, "lacks_zero", cause)
    cause = "the code is not in ICD-9 or ICD-10, and is left out"
    intake.remark("dropped_code_rows_not_icd", rows, f"outcome = '{_OTHER}'", cause)
    kept = intake.number(f"""
        INSERT INTO billed
        SELECT patient_id, encounter_id, if({assumed}, 'icd9cm', outcome), code, file, row
        FROM {rows} WHERE outcome NOT IN ('{_OTHER}', '{_AMBIGUOUS}')""")
    if not kept:
        intake.refuse(rows, "true", f"neither this code nor any other is in ICD-9 or ICD-10; {icd.DECLARE}")
    intake.db.execute("DROP TABLE versions")


def _bill_in(system: CodeSystem, intake: Intake, rows: str) -> None:
    """Bill the codes of the declared system. Stop if many are neither that nor said to be something else."""
    found = []
    for label, code in intake.rows(f"SELECT DISTINCT label, code FROM {rows}"):
        stated = _stated(label)
        is_procedure = isinstance(stated, list) and all(each.endswith("pcs") for each in stated)
        is_other = label.startswith(GUESS) or stated == _OTHER or is_procedure
        is_icd9 = system.key == WHO and isinstance(stated, list) and all("9" in each for each in stated)
        if system.find(code) and not is_icd9:  # V58.6 is in both, with other meanings
            found.append((label, code, system.key))
        else:
            found.append((label, code, _OTHER if is_other else _MALFORMED))
    intake.register("outcomes", ["label", "code", "outcome"], found)
    rows, lacking = f"(FROM {rows} JOIN outcomes USING (label, code))", f"outcome = '{_MALFORMED}'"
    kept, count = intake.count(rows, f"outcome = '{system.key}'"), intake.count(rows, lacking)
    query = f"SELECT code FROM {rows} WHERE {lacking} ORDER BY file, row, code LIMIT 1"
    cause = "".join(f"{icd.shown(code)} is not a code of {system.name}" for (code,) in intake.rows(query))
    if count > _LACKING_FRACTION * (kept + count):
        advice = "data.code_system must name the system that the codes are of"
        intake.refuse(rows, lacking, f"{cause}, nor are {count / (kept + count):.0%} of the codes; {advice}")
    if not kept:
        intake.refuse(rows, "true", f"neither this code nor any other is of {system.name}")
    intake.remark("dropped_code_rows_not_in_system", rows, lacking, f"{cause}, and is left out")
    cause = f"the row's system is not {system.name}, so it is left out"
    intake.remark("dropped_code_rows_not_in_system", rows, f"outcome = '{_OTHER}'", cause)
    intake.db.execute(f"""
        INSERT INTO billed
        SELECT patient_id, encounter_id, outcome, code, file, row
        FROM {rows} WHERE outcome = '{system.key}'""")


class _Outcomes(NamedTuple):
    label: str
    code: str
    plain: str  # from the row alone
    declared: str  # with data.system's help
    as_9: str | None  # the system of an ambiguous code if it is of this version
    as_10: str | None
    complete: str | None  # the only one of those two in which it is complete
    lacks_zero: bool


def _outcomes(label: str, written: str, default: str | None, dotted: bool) -> _Outcomes:
    is_category = dotted and len(written) == 3 and written.isdigit() and allows(label, "icd9cm")
    code = f"{written}." if is_category else written  # among dotted codes, 496 is not 49.6
    declared = resolve(label, code, default)
    # A declared system holds for a row that says nothing. A guess, as among OMOP's values, is still a guess.
    plain = resolve(label, code, None) if label.startswith(GUESS) else declared
    found = _listing(list(_stated(label)), code, label.startswith(GUESS)) if plain == _AMBIGUOUS else []
    versions = [[system for system in found if system.startswith(start)] for start in ("icd9", "icd10")]
    as_9, as_10 = (systems[0] if len(systems) == 1 else None for systems in versions)
    complete = [
        system for system in (as_9, as_10) if system and icd.standing(code, system) == Standing.COMPLETE
    ]
    only = complete[0] if as_9 and as_10 and len(complete) == 1 else None
    by_dot = declared == "icd9pcs" and "." in code and allows(label, "icd9cm") and default != "icd9pcs"
    lacks_zero = by_dot and any(
        icd.standing(f"0{code}{end}", "icd9cm") == Standing.COMPLETE for end in ("", "0")
    )
    return _Outcomes(label, written, plain, declared, as_9, as_10, only, lacks_zero)


def _with_outcomes(intake: Intake, rows: str, default: str | None) -> str:
    """Return the rows with an `outcome`, and `how` the other rows settled it if it was in both versions."""
    written = intake.rows(f"SELECT DISTINCT label, code FROM {rows}")
    dotted = {"." in code for _, code in written if re.fullmatch(r"\d{2,3}\.\d+|\d{4}", code)} == {True}
    pairs = [_outcomes(label, code, default, dotted) for label, code in written]
    intake.register("outcomes", _Outcomes._fields, pairs, lacks_zero="bool")
    sure = [each for each in pairs if each.plain in icd.SYSTEMS]
    versions = {each.plain[:4] for each in sure} | ({default[:4]} if default else set())
    is_mixed = len(versions) > 1
    standings = (icd.standing(each.code, each.plain) for each in sure)
    is_open = any(each.plain == _AMBIGUOUS for each in pairs) and (is_mixed or not default)
    writes_complete = is_open and sum(each == Standing.COMPLETE for each in standings) > 0.9 * len(sure)
    intake.db.execute(f"""
        CREATE TABLE versions AS  -- of the encounters whose other codes are all in one
        SELECT patient_id, encounter_id, bool_and(plain LIKE 'icd9%') AS is_9
        FROM {rows} JOIN outcomes USING (label, code) WHERE {is_open} AND plain LIKE 'icd%'
        GROUP BY patient_id, encounter_id HAVING count(DISTINCT plain[:4]) = 1""")
    return f"""(
        SELECT *, CASE how WHEN 'encounter' THEN if(is_9, as_9, as_10) WHEN 'completeness' THEN complete
                           ELSE declared END AS outcome
        FROM (SELECT *, CASE WHEN is_9 IS NOT NULL AND if(is_9, as_9, as_10) IS NOT NULL THEN 'encounter'
                             WHEN {writes_complete} AND complete[:4] IN {sorted(versions)} THEN 'completeness'
                             WHEN {is_mixed} AND plain = '{_AMBIGUOUS}' AND declared != plain THEN 'default'
                             END AS how
              FROM {rows} JOIN outcomes USING (label, code)
              LEFT JOIN versions USING (patient_id, encounter_id)))"""


def _advice(intake: Intake) -> str:
    """Say how to settle ambiguous codes. Suggest `data.system` only if the others are all in one system."""
    guessing = intake.count("outcomes", f"label LIKE '{GUESS}%'")
    advice = "give each row its system"
    if guessing:
        advice += ", through its source concept and the ICD rows of the table concept"
    query = "SELECT DISTINCT plain FROM outcomes WHERE plain LIKE 'icd%'"
    found = [system for (system,) in intake.rows(query)]
    if len({system[:4] for system in found} if guessing else found) > 1:
        return f"{advice}, since the file has {', '.join(sorted(found))}"
    return f"{advice}, or set data.system if every code is in the same one"
