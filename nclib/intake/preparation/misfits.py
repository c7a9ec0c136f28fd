"""Codes that do not fit the system that they were given, and what they fit better. None is changed."""

import re
from collections import defaultdict
from typing import NamedTuple

from nclib import code_systems, icd
from nclib.errors import UserError
from nclib.icd import Standing
from nclib.intake.database import Intake
from nclib.intake.files import scans

_EXAMPLES = 5
_BROAD_FRACTION = (
    0.25  # of a system's codes. With more that are not complete, the data writes such on purpose.
)
_STRANGE_FRACTION = 1 / 3  # of the rows. With more that are in no edition, the codes are of another system.
_CAUSES = {  # what the codes are, and what to do
    "filler": ("end in a filler X, so each is a code apart from its category", "remove the X"),
    "zeros": ("seem to have lost zeros, as numbers do", "export the codes as text"),
    "ancestor": ("are in no edition, and known only through a broader code", "they take its meaning"),
    "unknown": ("are in no edition", "they are kept, without a meaning"),
} | {system: (f"fit {system} better", "give each row its own system") for system in icd.SYSTEMS}


class _Spelling(NamedTuple):
    written: str
    standing: Standing
    rows: int
    first: tuple[str, int]  # file and row


def better(written: str, system: str) -> tuple[str, str] | None:
    """Return a key of `_CAUSES` and the code that was meant, if another reading is more valid than this."""
    code = written.strip().upper()
    own = icd.standing(written, system)
    readings = [("filler", code.rstrip("X").rstrip("."), system)] if len(code.replace(".", "")) <= 5 else []
    if system != "icd10cm":
        ends = ["", "0", "00"] if re.fullmatch(r"\d{3}|\d+\.\d*", code) else [""]  # a float's are lost too
        readings += [("zeros", start + code + end, system) for end in ends for start in ("", "0", "00")]
    # Of the other systems, the other version of the same kind is the likeliest.
    readings += [(other, code, other) for other in sorted(icd.SYSTEMS, key=lambda s: s[-2:] != system[-2:])]
    for cause, meant, within in readings:
        is_filler = cause == "filler" and meant != code
        if icd.standing(meant, within) >= (Standing.BRANCH if is_filler else Standing.COMPLETE) > own:
            return cause, icd.dotted(meant, within)
    return None


def hint(cause: str, meant: str) -> str:
    """Say what `better` found, for a code that is malformed in its own system."""
    if cause in icd.SYSTEMS:
        return f"is {meant} in {cause}, so give each row its own system"
    return f"could be {meant}, so {_CAUSES[cause][1]}"


def warn(intake: Intake) -> None:
    """Warn once for each system and cause. A code that the data's own dictionary has is beyond doubt."""
    by_system = defaultdict(list)
    for system, written, rows, first in intake.rows("""
            SELECT system, written, count(*), arg_min((file, row), (file, abs(row)))
            FROM billed JOIN spellings USING (system, written) ANTI JOIN titles USING (system, code)
            GROUP BY system, written ORDER BY system, 3 DESC, written"""):
        by_system[system].append(_Spelling(written, icd.standing(written, system), rows, first))
    for system, spellings in by_system.items():
        total = intake.count("spellings", f"system = '{system}'")
        for cause, found in _by_cause(spellings, system, total).items():
            examples = ", ".join(
                each.written if meant in ("", each.written.upper()) else f"{each.written} ({meant})"
                for each, meant in found[:_EXAMPLES]
            )
            finding, advice = _CAUSES[cause]
            where = scans.place(*found[0][0].first)
            rows = sum(each.rows for each, _ in found)
            how_many = f"{len(found):,} of {total:,} {system} codes"
            intake.warn(f"{where}: {how_many} {finding}, such as {examples}; {advice} (rows: {rows:,})")
            if cause not in ("ancestor", "unknown"):
                intake.counts["codes_that_fit_another_reading"] += len(found)


def _by_cause(spellings: list[_Spelling], system: str, total: int) -> dict[str, list[tuple[_Spelling, str]]]:
    readings = [
        (each, better(each.written, system)) for each in spellings if each.standing < Standing.COMPLETE
    ]
    # Some of any list of categories turn into complete codes by chance, with a zero more.
    unexplained = sum(each.standing == Standing.BRANCH and not reading for each, reading in readings)
    only_categories = all("." not in icd.dotted(each.written, system) for each in spellings)
    is_broad = unexplained > _BROAD_FRACTION * total or (only_categories and system.endswith("cm"))
    found = defaultdict(list)
    for each, reading in readings:
        if each.standing == Standing.BRANCH and (is_broad or not reading):
            continue
        cause, meant = reading or (each.standing.name.lower(), "")
        found[cause].append((each, meant))
    return found


def require_us_editions(intake: Intake, is_declared: bool) -> None:
    """Stop if the codes are read as US editions of ICD, and are of WHO's ICD-10 or of no ICD at all."""
    if intake.code_system:
        return
    rows = intake.rows("SELECT system, code, count(*) FROM codes GROUP BY ALL ORDER BY 3 DESC, 1, 2")
    strange = {}  # each code that its system lacks, with its rows. One that is only misspelt is warned of.
    for system, code, count in rows:
        if icd.standing(code, system) < Standing.BRANCH:
            cause, _ = better(code, system) or ("", "")
            if cause not in ("filler", "zeros"):
                strange[code] = count
    diagnoses = [code for system, code, _ in rows if system == "icd10cm"]
    if (
        not is_declared
        and not intake.count("titles", "system = 'icd10cm'")
        and (telling := _of_who(diagnoses))
    ):
        raise UserError(
            f"the codes look like WHO's ICD-10, in which some mean other things than in ICD-10-CM: "
            f"{', '.join(telling[:_EXAMPLES])} are not complete in ICD-10-CM, and none has over five "
            "characters. Set data.code_system=icd10who or, if they are ICD-10-CM, data.code_system=icd10cm"
        )
    if len(strange) > 1 and sum(strange.values()) > _STRANGE_FRACTION * intake.count("codes"):
        query = "SELECT written FROM spellings WHERE code IN (SELECT unnest(?)) ORDER BY written"
        written = [each for (each,) in intake.rows(query, list(strange)[:_EXAMPLES])]
        raise UserError(
            f"{len(strange):,} of {len(rows):,} codes, such as {', '.join(written[:_EXAMPLES])}, are in no "
            f"edition of the ICD system that they are read in; give each row its own or, {icd.DECLARE}"
        )


def _of_who(codes: list[str]) -> list[str]:
    """Return the codes that tell of WHO's ICD-10, if all are as short as its own and most are its own."""
    incomplete = [code for code in codes if icd.standing(code, "icd10cm") < Standing.COMPLETE]
    if not incomplete or any(len(code) > 6 for code in codes):
        return []
    who = code_systems.who()
    found = {code: who.find(code) for code in codes}
    telling = [code for code in incomplete if (own := found[code]) and who.is_leaf(own)]
    is_whos = sum(map(bool, found.values())) >= 0.9 * len(codes)
    only_whos = any(icd.standing(code, "icd10cm") < Standing.BRANCH for code in telling)
    divided = sum("." in code for code in telling)  # a list of bare categories is right in both
    return telling if is_whos and (only_whos or divided > max(2, len(codes) / 10)) else []
