"""What the guidelines need and the tabular list does not hold as data. tables.yaml has it, model-labelled."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from nclib.coder.lexicon.tabular import Name, Ranges, is_within, load, ranges

_TABLES = yaml.safe_load(Path(__file__).with_name("tables.yaml").read_bytes())


class Combination(NamedTuple):
    base: Ranges
    partners: list[Ranges]
    gives: str  # a code, or from its dot on the end of one in the base's category
    keeps_partners: bool


SITES = frozenset(_TABLES["sites"].split())
REGIONS = frozenset(_TABLES["regions"].split())
PAST = [(ranges(codes), past) for past, codes in _TABLES["past"]]
EXPLAINED = [(ranges(symptoms), ranges(causes)) for symptoms, causes in _TABLES["explained"].items()]
COMBINATIONS = [
    Combination(ranges(base), list(map(ranges, partners)), gives, keeps)
    for base, partners, gives, keeps in _TABLES["combinations"]
]
CHRONIC_PAIN = "G89.29"  # is given beside the code of its site
_PAINS = ranges(_TABLES["pains"])
_INFECTIONS = ranges(_TABLES["infections"])
_REACTIONS = ranges(_TABLES["reactions"])


def when_past(code: str, name: Name, is_cured: bool) -> list[str]:
    """Return the code of a condition that is told as past. One that lasts, such as asthma, keeps its own."""
    if "chronic" in name:
        return [code]
    past = next((past for codes, past in PAST if is_within(code, codes)), "stays")
    if past == "fracture":
        past = "Z87.81" if "fracture" in load().stem(code).claims else "Z87.828"
    return {"stays": [] if is_cured else [code], "none": []}.get(past, [past])


def explains(cause: str, symptom: str) -> bool:
    return is_within(cause, _causes_of(symptom))


@cache
def _causes_of(symptom: str) -> Ranges:
    return [each for symptoms, causes in EXPLAINED if is_within(symptom, symptoms) for each in causes]


def is_a_reaction(code: str) -> bool:
    return is_within(code, _REACTIONS)


def is_a_pain(code: str) -> bool:
    return is_within(code, _PAINS)


def is_an_infection(code: str) -> bool:
    return is_within(code, _INFECTIONS)
