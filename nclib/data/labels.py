"""Labels, written `system:code`: their spelling in the literature, their descriptions and chapters."""

from collections.abc import Iterable, Mapping

from nclib import code_systems, icd
from nclib.code_systems import ICD10CM, CodeSystem

# CAML's, commonest first. Its ranking counted a code twice where one admission had it twice, so a recount
# can give other codes.
_TOP_50 = """
401.9 38.93 428.0 427.31 414.01 96.04 96.6 584.9 250.00 96.71 272.4 518.81 99.04 39.61 599.0 530.81 96.72
272.0 285.9 88.56 244.9 486 38.91 285.1 36.15 276.2 496 99.15 995.92 V58.61 507.0 038.9 88.72 585.9 403.90
311 305.1 37.22 412 33.24 39.95 287.5 410.71 276.1 V45.81 424.0 45.13 V15.82 511.9 37.23
"""


def of_dotted_icd9(code: str) -> str:
    """Return the label of a dotted ICD-9 code. The dot's place tells a procedure from a diagnosis."""
    return f"icd9pcs:{code}" if len(code.partition(".")[0]) <= 2 else f"icd9cm:{code}"


MIMIC_III_50 = [of_dotted_icd9(code) for code in _TOP_50.split()]


def of(system: str, code: str, parsing: str) -> str:
    """Return a code's label. Parsing `literature` drops a procedure's leading zeros: 03.31 becomes 33.1."""
    if parsing == "literature" and system == "icd9pcs":
        digits = str(int(code.replace(".", "")))  # it was read as a number, so 00.66 ends as "66."
        code = f"{digits[:2]}.{digits[2:]}"
    return f"{system}:{code}"


def as_number(label: str) -> str:
    """Spell a label as if it was read as a float, as some of rare50's were: 77.70 becomes 77.7."""
    return label.rstrip("0").rstrip(".") if "." in label else label


def describe(
    label: str, billed: str | None = None, titles: Mapping[str, str] | None = None, own: CodeSystem = ICD10CM
) -> str:
    """Return a label's description, from the data's own `titles` if they have it.

    A misread procedure that is another real code has that code's description, as in the literature.
    One that is no code has the description of the code that was `billed`.
    """
    system, _, code = label.partition(":")
    if system == own.key:
        return (titles or {}).get(label) or own.title(code)
    if system == "icd9pcs" and code.endswith("."):
        code = billed or code[:-1].zfill(4)
    elif billed not in (None, code) and icd.standing(code, system) < icd.Standing.COMPLETE:
        code = str(billed)
    meant = icd.parse(code, system)
    return (titles or {}).get(f"{system}:{meant.code}", meant.description)


def chapter(label: str, own: CodeSystem = ICD10CM) -> str:
    """Return the title of a label's chapter."""
    system, _, code = label.partition(":")
    return code_systems.named(system, own).chapter_title(code)


def system_names(labels: Iterable[str], own: CodeSystem = ICD10CM) -> str:
    """Name the systems that some labels are of, for a caption."""
    keys = sorted({label.partition(":")[0] for label in labels})
    return " and ".join(code_systems.named(key, own).name for key in keys)
