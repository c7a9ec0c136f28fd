"""Codes that do not fit the system that they were given, and what they fit better. None is changed."""

import re
from collections import defaultdict
from typing import NamedTuple

from nclib import icd
from nclib.icd import Standing
from nclib.intake.database import Intake
from nclib.intake.files import scans

_EXAMPLES = 5
_BROAD_FRACTION = (
    0.25  # of a system's codes. With more that are not complete, the data writes such on purpose.
)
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
        if system == "icd10cm":
            _warn_of_who(intake, spellings)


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


def _warn_of_who(intake: Intake, spellings: list[_Spelling]) -> None:
    """Tell WHO's ICD-10 by its form: it stops short of the six or seven characters of most US codes."""
    if intake.count("spellings", "system = 'icd10cm' AND length(code) > 6"):
        return
    odd = [each for each in spellings if each.standing < Standing.COMPLETE]
    odd = [each for each in odd if (better(each.written, "icd10cm") or ["filler"])[0] == "filler"]
    divided = sum(len(each.written.replace(".", "")) > 3 for each in odd)  # a bare category is in both
    if any(each.standing < Standing.BRANCH for each in odd) or divided > max(2, len(spellings) / 10):
        odd.sort(key=lambda each: each.standing)
        intake.warn(
            f"{odd[0].first[0]}: the codes look like WHO's ICD-10, and are read as ICD-10-CM: none has over "
            f"five characters, and {len(odd):,} of {len(spellings):,} are not complete there, such as "
            f"{', '.join(each.written for each in odd[:_EXAMPLES])}; others may mean something else, so "
            "give their titles in data.files.titles"
        )
