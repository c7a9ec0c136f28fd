"""Which of a note's findings a coder would bill, each once."""

from collections import Counter
from collections.abc import Sequence

from nclib.coder.guidelines import detail, tables
from nclib.coder.guidelines.findings import Finding
from nclib.coder.guidelines.structure import Standing
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import SIDES, is_symptom


def billed(findings: Sequence[Finding], is_inpatient: bool) -> list[Finding]:
    """Return one finding for each code, in the order of the note."""
    everywhere = merged([each for each in findings if not each.is_uncertain])
    chosen = _decisive([each for each in findings if not _is_external(each.code)], is_inpatient)
    typed = [each for each in chosen if each.is_typed]
    if len(typed) == len(chosen):
        return merged(typed + _causes(typed, everywhere))
    chosen = _sharpened(merged(chosen), everywhere)
    chosen = _sharpened(_combined(chosen, everywhere), [])
    chosen = [each for each in chosen if not any(_gives_way(each, other) for other in chosen)]
    return merged(typed + chosen + _causes(chosen, everywhere))


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Make one finding of those with one code. The evidence with the highest standing comes first."""
    by_code: dict[str, list[Finding]] = {}
    for finding in findings:
        by_code.setdefault(finding.code, []).append(finding)
    joined = []
    for same in by_code.values():
        same.sort(key=lambda each: -each.standing)
        joined.append(
            same[0]._replace(spans=tuple(dict.fromkeys(span for each in same for span in each.spans)))
        )
    return joined


def _is_external(code: str) -> bool:
    return code[0] in "VWXY"


def _decisive(findings: Sequence[Finding], is_inpatient: bool) -> list[Finding]:
    """Keep the findings of the assessment if there is one. A clinic does not code a doubtful diagnosis."""
    listed = [each for each in findings if each.standing == Standing.LISTED]
    assessed = [each for each in findings if each.standing == Standing.ASSESSED]
    if listed:
        assessed = [each for each in assessed if not each.is_history and each.code < "R"]  # diseases alone
    chosen = listed + assessed
    if not chosen:
        return list(findings)
    certain = [each for each in chosen if not each.is_uncertain]
    return chosen if is_inpatient else certain or chosen


def _refines(finer: Finding, broader: Finding) -> bool:
    """Say whether two findings are one condition, of which the first says more."""
    listed = tabular.load()
    if finer.code[0] != broader.code[0] and not _excludes(broader.code, finer.code):
        return False
    fine, broad = listed.stem(finer.code), listed.stem(broader.code)
    if fine is broad:
        return detail.claims(listed, finer.code) > detail.claims(listed, broader.code)
    if finer.code[:3] == broader.code[:3]:
        difference = fine.claims ^ broad.claims
        if difference and all(word.startswith("stage") for word in difference):
            return max(difference) in fine.claims  # the highest stage is coded
        if not difference:
            return broader.name < finer.name
        says_more = len(fine.claims) > len(broad.claims) or not fine.is_vague
        keeps = detail.keeps(fine, broad, broader.name) and not detail.keeps(broad, fine, finer.name)
        return broad.claims < fine.claims or (broad.is_vague and says_more and keeps)
    if not (broader.name < finer.name or (broad.is_vague and broad.claims < fine.claims)):
        return False
    is_history_of_it = finer.code[0] == "Z" and broader.code[0] != "Z"
    if is_history_of_it or listed.goes_with(finer.code, broader.code):
        return False
    return broad.is_vague or _excludes(broader.code, finer.code)


def _sharpened(chosen: Sequence[Finding], everywhere: Sequence[Finding]) -> list[Finding]:
    """Give each condition one code. What a chosen code leaves unspecified, the rest of the note may say."""
    sharpened = []
    for finding in chosen:
        if any(_refines(other, finding) for other in chosen):
            continue
        is_open = tabular.load().stem(finding.code).is_vague or finding.code[7:]
        finer = [other for other in everywhere if is_open and _refines(other, finding)]
        finest = [each for each in finer if not any(_refines(other, each) for other in finer)]
        best = max(finest, key=lambda each: len(each.spans), default=finding)
        sharpened.append(finding._replace(code=best.code, name=best.name, spans=finding.spans + best.spans))
    return merged(sharpened)


def _combined(chosen: Sequence[Finding], everywhere: Sequence[Finding]) -> list[Finding]:
    """Apply the presumed combinations. Their base, such as hypertension, may stand anywhere in the note."""
    chosen = list(chosen)
    others = list(everywhere)
    for bases, partner_ranges, gives, keeps_partners in tables.COMBINATIONS:
        base = _first([*chosen, *others], bases)
        partners = [partner for ranges in partner_ranges if (partner := _first(chosen, ranges))]
        if not base or len(partners) < len(partner_ranges):
            continue
        spans = base.spans[:1] + tuple(partner.spans[0] for partner in partners)
        if gives.startswith("."):  # its other complications keep their codes
            gives = base.code[:3] + gives
        else:
            chosen, others = (
                [each for each in some if not tabular.is_within(each.code, bases)]
                for some in (chosen, others)
            )
        if not keeps_partners:
            chosen = [each for each in chosen if each not in partners]
        name = tabular.load().stem(gives).claims
        [code, *_] = detail.supported(
            tabular.load(), gives, name, partners[0].name - SIDES if not keeps_partners else frozenset()
        )
        chosen.append(base._replace(code=code, name=name, spans=spans))
    return merged(chosen)


def _first(findings: Sequence[Finding], ranges: tabular.Ranges) -> Finding | None:
    return next((each for each in findings if tabular.is_within(each.code, ranges)), None)


def _excludes(code: str, other: str) -> bool:
    return code[:3] != other[:3] and tabular.load().excludes1(code, other)


def _gives_way(finding: Finding, other: Finding) -> bool:
    """Say whether a code is dropped for another: a symptom for its cause, or by an Excludes1 note."""
    if finding.code == other.code:
        return False
    return (_is_explained(finding, other) or _is_excluded(finding, other)) and not _lie_apart(finding, other)


def _is_explained(symptom: Finding, cause: Finding) -> bool:
    if tables.explains(cause.code, symptom.code):
        return not tables.explains(symptom.code, cause.code)
    is_linked = symptom.part == cause.part and cause.standing == Standing.LISTED  # "reflux with nausea"
    return is_linked and is_symptom(symptom.code) and not is_symptom(cause.code) and cause.code < "U"


def _is_excluded(finding: Finding, other: Finding) -> bool:
    """Of two codes that cannot go together, drop the symptom, or else the one whose note points elsewhere."""
    points_there, points_here = _excludes(finding.code, other.code), _excludes(other.code, finding.code)
    if not (points_there or points_here):
        return False
    if is_symptom(finding.code) != is_symptom(other.code):
        return is_symptom(finding.code)
    if points_there and points_here:
        return (len(finding.name), finding.code) < (len(other.name), other.code)
    return points_there


def _lie_apart(finding: Finding, other: Finding) -> bool:
    own, theirs = (detail.claims(tabular.load(), each.code) | each.name for each in (finding, other))
    kinds = SIDES - {"bilateral"}, tables.REGIONS
    return any(own & places and theirs & places and not own & theirs & places for places in kinds)


def _causes(chosen: Sequence[Finding], everywhere: Sequence[Finding]) -> list[Finding]:
    """Return how an injury came about: one mechanism, one place and one activity."""
    external = [each for each in everywhere if _is_external(each.code)]
    if chosen and not any(each.code[0] in "ST" for each in chosen):
        return [each for each in external if each.standing == Standing.LISTED]
    kinds: Counter[str] = Counter()
    causes = []
    for each in sorted(external, key=lambda each: -len(each.name)):
        kind = each.code[:3] if each.code >= "Y90" else "mechanism"
        if not kinds[kind]:
            causes.append(each)
        kinds[kind] += 1
    return causes
