"""From an English note to the ICD-10-CM codes that a coder would bill, by the lexicon and the guidelines."""

from typing import NamedTuple

from nclib.coder.guidelines import billing, cues, findings, linking, sentences
from nclib.coder.guidelines.findings import Finding
from nclib.coder.text.assertions import Parsed


class Coded(NamedTuple):
    named: list[Finding]  # every condition that the note affirms
    billed: list[Finding]


def read(note: Parsed, nearest: linking.Nearest | None = None) -> Coded:
    """Code a note. With `nearest`, a diagnosis that is no name word for word gets the code most like it."""
    own = sentences.of(note)
    if nearest:
        own = linking.linked(note.lined.text, own, nearest)
    found = findings.of(note, own)
    return Coded(billing.merged(found), billing.billed(found, bool(cues.INPATIENT.search(note.lined.text))))
