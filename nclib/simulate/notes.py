"""What is written about a simulated admission. Summaries are short, so that a CPU can train on many."""

import re
from dataclasses import dataclass
from datetime import datetime
from random import Random

from nclib.simulate.patients import Admission, Condition, draw, themes

_BANNER = "Simulated note."
_PRESENTING = ["presented with {}.", "admitted for {}.", "transferred from [**Hospital1 18**] with {}."]
_COMPLAINTS = ['Feels "awful".', 'Says "not myself".', 'Reports a "bad week".']
_ACUTE = ["Found to have {}.", "Course complicated by {}.", "Treated for {}.", "Workup showed {}."]
_CHRONIC = ["Continued home regimen for {}.", "Known {}, stable."]
_NEGATED = ["No evidence of {}.", "Ruled out {}.", "Workup negative for {}."]
_RELATIVES = ["Mother", "Father", "Sister", "Brother"]
_PAST = [
    "Has {}.",
    "Carries a diagnosis of {}.",
    "Is followed in clinic for {}.",
    "There is a long history of {}.",
    "The {} has been hard to control lately.",
    "Was told years ago of {} and takes pills for it.",
]
_BULLETS = ["- ", "* ", "{}. ", "{}) ", ""]
_NO_ALLERGIES = ["No known drug allergies", "No known allergies", "NKDA"]
_FORMS = [("{}: Yes", "{}: No"), ("{} - yes", "{} - no"), ("[x] {}", "[ ] {}")]
_WARNINGS = ["Return if you develop {}.", "Call us in case of {}.", "Watch for signs of {}."]
_ENDINGS = ["Home.", "Home with services.", "Rehab at [**Hospital3 105**].", "Home, f\\u in two weeks."]
_ROUTINE = [
    "Slept well and had no new complaints in the morning.",
    "Heart rate {n} and regular, blood pressure within the usual range.",
    "Walked {n} feet with physical therapy.",
    "Ate about {n} percent of meals.",
    "Morning labs were reviewed and the plan was left unchanged.",
    "The family was updated at the bedside.",
    "Lines and dressings were checked and are clean and dry.",
    "Spent {n} minutes in the chair with help from the nurse.",
    "The case manager is still looking for a rehab bed.",
    "Medications were reviewed with the pharmacy.",
    "Weight is {n} kg, with intake and output about even.",
    "Awake and alert, and took part in morning rounds.",
]
_FOLLOWED = ["Still treating {}.", "Discussed {} on rounds.", "No change in the plan for {}."]
_DAILY_WORDS = (4200, 4650)  # words and marks; a tokenizer only splits these further


@dataclass(frozen=True)
class Note:
    category: str
    description: str
    text: str


def _name(rng: Random, condition: Condition) -> str:
    return rng.choice(condition.phrasings)


def _say(rng: Random, templates: list[str], condition: Condition) -> str:
    return rng.choice(templates).format(_name(rng, condition))


def _date(moment: datetime) -> str:
    return f"[**{moment.year}-{moment.month}-{moment.day}**]"


def _uncoded(rng: Random, admission: Admission, among: list[str], course: str) -> list[Condition]:
    """Draw at most one condition that the patient lacks, and that contradicts none that they have."""
    categories = {d.category for d in admission.diagnoses}
    names = " | ".join(name for d in admission.diagnoses for name in d.phrasings)
    candidates = [each for each in draw(rng, among, course, 3) if each.category not in categories]
    return [each for each in candidates if not any(name in names for name in each.phrasings)][:1]


def _daily_entries(rng: Random, days: int, followed: list[Condition]) -> list[str]:
    words_a_day = rng.randint(*_DAILY_WORDS) / days
    entries = []
    words = 0
    for day in range(1, days + 1):
        sentences = [f"Day {day}:", _say(rng, _FOLLOWED, rng.choice(followed))]
        words += _count_words(" ".join(sentences))
        for template in rng.sample(_ROUTINE, len(_ROUTINE)):
            if words < day * words_a_day:
                sentences.append(template.format(n=rng.randint(55, 99)))
                words += _count_words(sentences[-1])
        entries.append(" ".join(sentences))
    return entries


def _count_words(text: str) -> int:
    return len(re.findall(r"\w+|\S", text))


def _presentation(rng: Random, principal: Condition) -> str:
    opening = f"[**Known lastname {rng.randint(100, 9999)}**] {_say(rng, _PRESENTING, principal)}"
    return f"{opening} {rng.choice(_COMPLAINTS)}" if rng.random() < 0.15 else opening


def _family_history(rng: Random, admission: Admission) -> str:
    theirs = _uncoded(rng, admission, list(themes()), "chronic") if rng.random() < 0.25 else []
    return "".join(f"{rng.choice(_RELATIVES)} had {_name(rng, condition)}." for condition in theirs)


def _lacked(style: Random, admission: Admission, course: str, fraction: float, most: int) -> list[str]:
    """Name, in that fraction of the admissions, up to `most` conditions that the patient does not have."""
    draws = most if style.random() < fraction else 0
    found = [each for _ in range(draws) for each in _uncoded(style, admission, list(themes()), course)]
    return [_name(style, each) for each in dict.fromkeys(found)]


def _list(style: Random, items: list[str]) -> str:
    bullet = style.choice(_BULLETS)
    return "\n".join(bullet.format(number) + item for number, item in enumerate(items, 1))


def _past_history(style: Random, admission: Admission, names: list[str], is_prose: bool) -> str:
    """Write the chronic conditions in sentences, as the answers of a form, or as a list."""
    if is_prose:
        return " ".join(style.choice(_PAST).format(name) for name in names)
    if lacked := _lacked(style, admission, "chronic", 0.2, 2):
        yes, no = style.choice(_FORMS)
        lines = [*map(yes.format, names), *map(no.format, lacked)]
        return "\n".join(style.sample(lines, len(lines)))
    no_allergies = style.choice(_NO_ALLERGIES)  # drawn even if unused, since later draws follow from it
    if style.random() < 0.2:
        names = [no_allergies, *names]
    return _list(style, names)


def _course(rng: Random, admission: Admission, told: list[Condition], late: list[Condition]) -> str:
    lines = [_say(rng, _ACUTE if d.course == "acute" else _CHRONIC, d) for d in told]
    if rng.random() < 0.05:  # documented, but left off the bill
        lines += [_say(rng, _ACUTE, d) for d in _uncoded(rng, admission, admission.themes, "acute")]
    if rng.random() < 0.45:
        among = admission.themes if rng.random() < 0.5 else list(themes())
        lines += [_say(rng, _NEGATED, d) for d in _uncoded(rng, admission, among, "acute")]
    rng.shuffle(lines)
    lines += [f"Underwent {_name(rng, procedure)}." for procedure in admission.procedures]
    if admission.long_stay:
        lines += _daily_entries(rng, (admission.end - admission.start).days, [admission.diagnoses[0], *told])
    lines += [_say(rng, _ACUTE, d) for d in late]
    return "\n".join(lines)


def _summary(rng: Random, admission: Admission, others: list[Condition], late: list[Condition]) -> Note:
    principal = admission.diagnoses[0]
    past = [d for d in others if d.course == "chronic" and rng.random() < 0.8]
    told = [d for d in others if d not in past]
    final = [principal] + [d for d in others if rng.random() < 0.85]
    style = Random(str(admission.start))  # a stream of its own, so that a layout changes no later patient
    # Were every diagnosis also an item of a list, a coder would learn to doubt those told only in a sentence.
    is_prose = style.random() < 0.5
    denied, feared = (_lacked(style, admission, "acute", 0.1, most) for most in (3, 1))
    sections = {
        "Chief Complaint": _name(rng, principal),
        "History of Present Illness": _presentation(rng, principal),
        "Review of Systems": f"Denies {', '.join(denied)}." if denied else "",
        "Past Medical History": _past_history(style, admission, [_name(rng, d) for d in past], is_prose),
        "Family History": _family_history(rng, admission)
        or _list(style, _lacked(style, admission, "chronic", 0.1, 2)),
        "Hospital Course": _course(rng, admission, told, late),
        "Discharge Diagnosis": "\n".join([_name(rng, d) for d in final][: 1 if is_prose else None]),
        "Disposition": " ".join([rng.choice(_ENDINGS), *map(style.choice(_WARNINGS).format, feared)]),
    }
    head = f"{_BANNER}\nAdmission Date:  {_date(admission.start)}"
    body = "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
    return Note("Discharge summary", "Report", f"{head}\n\n{body}\n")


def summaries(rng: Random, admission: Admission) -> list[Note]:
    """Write the discharge summary, and now and then an addendum that alone names one of the diagnoses."""
    others = admission.diagnoses[1:]
    if admission.long_stay:  # the last diagnoses come after the daily entries, beyond a 4,096-token window
        early = len(others) // 2
        return [_summary(rng, admission, others[:early], others[early:])]
    others = [d for d in others if rng.random() > 0.03]  # coded from some other part of the record
    if others and rng.random() < 0.02:
        text = f"{_BANNER}\nAddendum {_date(admission.end)}:\nAlso has {_name(rng, others[-1])}.\n"
        return [_summary(rng, admission, others[:-1], []), Note("Discharge summary", "Addendum", text)]
    return [_summary(rng, admission, others, [])]


def progress_note(rng: Random, admission: Admission) -> Note:
    """Write one of the other notes of a stay, which only the language model reads."""
    kinds = [("Physician ", "Physician Resident Progress Note"), ("Nursing", "Nursing Progress Note")]
    category, description = rng.choice(kinds)
    status = rng.choice(_ROUTINE).format(n=rng.randint(55, 99))
    plan = _say(rng, _FOLLOWED, rng.choice(admission.diagnoses))
    return Note(category, description, f"{_BANNER}\n{status}\nA\\P: {plan}\n[**Last Name (un) 123**]\n")
