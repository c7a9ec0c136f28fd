"""Which label a written code stands for: among several systems, and after a pipeline dropped its zeros."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from nclib import icd
from nclib.code_systems import ICD10CM, CodeSystem, Edition
from nclib.data import labels

_NUMBER = re.compile(r"\d{1,5}(\.\d{0,2})?")


def unfloated(code: str) -> str:
    """Take off the .0 that a float adds, where it cannot be the code's own: 486.0 and 4019.0, not 428.0."""
    if match := re.fullmatch(r"(\d{3,5})\.0+", code):
        is_complete = icd.standing(match[1], "icd9cm") == icd.Standing.COMPLETE
        if len(match[1]) > 3 or (is_complete and not icd.is_listed(code, "icd9cm")):
            return match[1]
    return code


def readings(
    written: str, systems: Collection[str], parsing: str, dotted: bool = False, own: CodeSystem = ICD10CM
) -> dict[str, bool]:
    """Map each label that a code can be to whether the code is complete in that label's system.

    A dot must be the system's own, and in a `dotted` file it must be there. `icd9pcs:3722` names its system.
    """
    if not isinstance(own, Edition):
        spelled = own.find(written) or own.find(written.partition(":")[2])
        return {f"{own.key}:{spelled}": True} if spelled else {}
    named, _, code = written.strip().upper().rpartition(":")
    found = {}
    for system in (each for each in systems if named.lower() in ("", each) and icd.is_shaped(code, each)):
        if (standard := icd.dotted(code, system)) == code.rstrip(".") or named or not (dotted or "." in code):
            found[labels.of(system, standard, parsing)] = icd.standing(code, system) == icd.Standing.COMPLETE
    return found


class LostZeros(NamedTuple):
    """One way in which ICD-9 codes lose zeros. Each function is applied to such codes in turn."""

    description: str  # empty if no zero is lost
    of_procedures: tuple[Callable[[str], str], ...] = ()
    of_diagnoses: tuple[Callable[[str], str], ...] = ()

    def spell(self, code: str) -> str:
        if _NUMBER.fullmatch(code):
            is_procedure = "." in code and code.index(".") <= 2
            steps = self.of_procedures if is_procedure else self.of_diagnoses
            for step in steps:
                code = step(code)
        return code


def _as_integer(code: str) -> str:
    """Read a procedure's digits as a number and put the dot back after two, as CAML's pipeline does."""
    return labels.of("icd9pcs", code, "literature").partition(":")[2] if code.index(".") == 2 else code


def _as_float(code: str) -> str:
    return f"{float(code):g}"


INTACT = LostZeros("")
OF_PROCEDURES = (
    LostZeros("procedures without their leading zeros (33.1 for 03.31)", (_as_integer,)),
    LostZeros("procedures as numbers (66.0 for 00.66, 39.5 for 39.50)", (_as_integer, _as_float)),
)
_ALL_WAYS = (
    *OF_PROCEDURES,
    LostZeros("codes as numbers (38.9 for 038.9, 66.0 for 00.66)", (_as_integer, _as_float), (_as_float,)),
    LostZeros("codes as numbers (38.9 for 038.9, 250 for 250.00)", (_as_float,), (_as_float,)),
)


def lost_zeros(
    written: Collection[str], meant: Collection[str], ways: Collection[LostZeros] = _ALL_WAYS
) -> LostZeros:
    """Return the way of losing zeros that best turns the codes `meant` into those `written`, or INTACT."""
    numbers = {code for code in written if _NUMBER.fullmatch(code)}
    incomplete = [
        code for code in numbers - set(meant) if not any(readings(code, ["icd9cm", "icd9pcs"], "").values())
    ]

    def support(way: LostZeros) -> int:
        """Count the incomplete codes that would be valid with their zeros restored.

        Subtract the codes that still have a zero which this way would have dropped.
        """
        spelled = set(map(way.spell, meant))
        explained = sum(way.spell(code) in spelled for code in incomplete)
        contradicting = sum(_trimmed(way.spell(code)) != _trimmed(code) for code in numbers)
        return explained - contradicting

    return max([INTACT, *ways], key=support) if incomplete else INTACT


def _trimmed(code: str) -> str:
    return re.sub(r"\.0?$", "", code)  # 66., 66.0 and 66 are one float
