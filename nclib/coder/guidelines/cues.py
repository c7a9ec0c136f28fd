"""The words that give a heading its role, and that make a mention past, doubtful or no finding at all."""

import re

from nclib.coder.text.cues import CARE, words


def _last(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w/])(?:{pattern})[\s.:]*\Z", re.IGNORECASE)


def _first(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\A(?:{pattern})(?!\w)", re.IGNORECASE)


# Headings, by one of their words. The first role that fits counts.
_ROLES = {
    "aside": r"allerg(?:y|ies|ens?)|^all$|intolerances?|sensitivities|adverse|adrs?|medications?|medicines"
    r"|meds|drugs?|prescriptions?|rx|immuni[sz]ations?|vaccin(?:es?|ations?)|shots|orders|ordered|sent"
    r"|pending|requested|reactions?|indication|as needed",
    "operations": r"surgical|surg|surgeries|operations|pshx?|procedure history"
    r"|(?:prior|past|previous) procedures",
    "past": r"past|previous|prior|resolved|medical history|pmhx?",
    "diagnoses": r"assessment|impression|diagnos(?:[ie]s|tic formulation)|dx|problems?|a ?[/&\\] ?p"
    r"|conclusions?|^a$",
    "plan": r"plan|recommendations|^p$",
    "other": r"^(?:pe|cc|o|s|ed|today)$",
}
ROLES = {role: re.compile(rf"\b(?:{pattern})\b") for role, pattern in _ROLES.items()}
# What else a heading may say. Words with any other, such as "Medication overuse", are no heading.
_IN_A_HEADING = (
    r"and|or|of|to|on|at|the|current|home|known|active|food|latex|outpatient|inpatient|discharge|admission"
    r"|history|hx|list|status|record|severity|dose|frequency|route|prn|reason|name|date"
    r"|year|today|given|d/c|utd|up to date|due|labs?|tests?|visit|encounter|billing|final|primary|secondary"
    r"|clinical|medical|new|regular|reviewed|environmental|alert|as|when|required|placed"
)
ONLY_HEADING_WORDS = re.compile(rf"(?:(?:{'|'.join(_ROLES.values())}|{_IN_A_HEADING})\b\W*)+")
NOT_THE_PATIENTS = words(r"differential|family|risk")
ASSESSMENT = re.compile(
    r"(?i)(?:assessment|(?:discharge|final) diagnos[ie]s)(?: ?(?:and|&|/) ?plan)?\W{0,4}[:\n]"
)
A_LIST = words(
    r"diagnos[ie]s|dx|problems?"
)  # of the headings of an assessment, those with no prose under them
# A label that says how a problem is handled, and names none.
HANDLING = words(
    r"reasoning|treatment|testing|education|referrals?|agreements?|discussion|counsell?ing|work-?up"
)
PROSE = words(
    r"there|is|are|was|were|has|have|had|s?he|you|they|we|(?-i:I)(?= [a-z])|patient|pt|will|who|year.old"
    r"|\d+ ?(?:y/?o|m|f)|present(?:s|ed|ing)|admitted|discussed"
)
# After a list of allergies or operations, these go back to the patient's story.
STORY = words(
    rf"{CARE.pattern}|visit|followed|seen|complaint|(?:s?he|patient|pt) has(?! had| received| no| an? allerg)"
)
PRONOUN = words(r"s?he|h(?:is|er)")
INPATIENT = words(r"discharge\s{1,3}(?:summary|diagnos[ie]s)|hospital\s{1,3}course")

# How far a cue reaches.
NEXT_CLAUSE = words(
    r"present\w*|admitted|referred|seen|comes?|came|here|now|today|current\w*|who|but|s?he|we|i(?= [a-z])|is"
    r"|was|has|had|new|developed|complain\w*|reports?|found|start\w*|due to|secondary to|given|requiring"
)
OWN_VERB = _first(r",? (?:s?he |the patient )?(?:is|had|was)")  # of the cue: "in 2011 he had"
NEXT_FINDING = re.compile(
    r",(?! (?:in |\d|now|which|(?:\w+ )?resolved|treated|resected|excised|removed|cured|s/p|status))"
    r"|;| and | but | who | now "
)
AND_ANOTHER = re.compile(r"(?:[\s,/&]|\b(?:and|or|[A-Z]{2,5})\b)*+")

# What is past.
_ONCE = (
    r"(?:years?|months?|decades?|yrs?) (?:ago|back|earlier|before|prior)"
    r"|last (?:year|winter|spring|summer|autumn|fall)|in childhood"
    r"|in (?:h(?:is|er)|their) (?:teens|youth|\w+ties|\d0s)|as an? (?:child|teen\w*|baby)"
    r"|as a young \w+|in infancy|(?:in|during) (?:college|school)"
)
_YEAR = r"(?:19|20|')\d\d"
PAST_BEFORE = words(  # "a 3-day history of" is the present illness
    r"(?<!day )(?<!days )(?<!week )(?<!weeks )(?<!month )(?<!months )(?<!hour )(?<!year )"
    rf"(?:history|hx)(?= [a-z])|h/o|pmhx?"
    rf"|cured of|recovered from|survived|since h(?:is|er)|{_ONCE}|in {_YEAR}"
)
PAST_ADJECTIVE = _last(
    r"(?:previous|prior(?! to)|remote|past|(?<![\w-] )(?<!-)old|an old|s/p|status post)(?: [\w-]+){0,2}"
)
PAST_AFTER = words(
    rf"{_ONCE}|{_YEAR}|in the past|at (?:the )?age|survivor|cured|no evidence of (?:disease|recurrence)"
)
RESOLVED = words(r"resolved|in remission")
GOING_ON = words(
    r"since|diagnosed|dx|began|started|onset|active|ongoing|metastatic|recurrent|currently"
    r"|(?:on|receiving|undergoing) (?:\w+ )?(?:chemo\w*|radi\w+|treatment|therapy)"
)
DIAGNOSED = _last(r"diagnosed (?:with|as)[\w -]{0,20}")
_OPERATIONS = (
    r"repair(?:ed)?|remov(?:al|ed)|resection|excision|extraction|released?|stripp(?:ing|ed)|lithotripsy"
    r"|surgery|operation"
)
OPERATION_AFTER = _first(rf" (?:{_OPERATIONS})")
OPERATION_FOR = words(rf"(?:\w+(?:ectomy|plasty|otomy)|{_OPERATIONS}|replacement|out)(?: [\w,]+){{0,3}} for")
LONG_AGO = words(rf"{_ONCE}|{_YEAR}|remote|previous|prior|s/p|status post|history|h/o")
PLANNED = words(
    r"schedul\w+|plan\w*|will|recommend\w*|today|needs?|awaiting|consider\w*|discuss\w*|proceed|elective"
    r"|admitted"
)

# What is doubtful.
DOUBT_BEFORE = words(
    r"possibl[ey]|probabl[ey]|likely|suspect\w*|suspici\w+|concern\w*|questionable|presum\w+|may|might|could"
    r"|consider\w*|query|suggest\w*|versus|vs"
)
DOUBT_ENDS = words(r"but|given|and (?:s?he|we|i)|will")
DOUBT_AFTER = _first(r" ?(?:\?|versus|vs|[,(]? ?(?:is |was )?(?:suspected|possible|probable|likely)\W*$)")

# What is only tested for, prevented, or reacted with.
_TESTS = (
    r"tests?|testing|serolog(?:y|ies)|smears?|screens?|screening|panels?|tit(?:er|re)s?|antigens?|pcr|naat"
    r"|antibod(?:y|ies)|swabs?|cultures?|assays?|work-?up|films?|ig[gm]|markers?|scores?|scales?|scans?|toxin"
    r"|rna|dna|questionnaires?|protocol|ultrasound|quantiferon|prophylaxis|precautions|exposure|contacts?"
)
_NAMED_AFTER_IT = r"service|clinic|cent(?:er|re)|association|society|team|unit|specialist|history(?=\W*$)"
TEST_AFTER = re.compile(
    r"(?:[ -](?:rapid|blood|skin|stool|urine|virus|disease|surface|[a-e]|\d+|item))*"
    rf"[ -](?P<test>{_TESTS}|{_NAMED_AFTER_IT})\b",
    re.IGNORECASE,
)
OF_SEVERAL = re.compile(r"(?:s|ing|ology|ion|service|clinic|cent(?:er|re))$", re.IGNORECASE)
TEST_BEFORE = words(
    rf"(?:{_TESTS}|tested|swabbed|checked|sent|ordered|labs) (?:\w+ )?(?:for|against|to|on)"
    r"|(?:as|when|if) (?:needed|required|necessary)|prn|p\.r\.n\.?"
    r"|allerg(?:ic|y|ies) to|intoleran\w+ (?:of|to)|exposed to"
)
VACCINE = words(
    r"(?:vaccin|immuni[sz]|inoculat)\w+|immun(?:e|ity)|jabs?|shots?|boosters?|bcg|up to date|utd|doses next"
)
HAS_IT = _last(
    r"(?:has|with|developed|caught|contracted|diagnos\w+|treat\w+ for|admitted for)(?: [\w-]+){0,2}"
)
POSITIVE = words(r"(?<!if )positive|confirmed|reactive|detected")
POSITIVE_BEFORE = _last(r"positive[\w ]{0,30}")
AS_NEEDED = _first(r",? (?:as needed|as required|prn)")
REASON = _last(r"for(?: \w+)?")
ALLERGY = words(r"(?<!seasonal )(?<!environmental )allerg(?:ic(?! rhinitis| asthma)|y|ies)|intoleran(?:t|ce)")

# People and places.
TITLE = _last(r"drs?|doctor|mrs?|(?-i:Ms)|miss|prof(?:essor)?|nurse|(?-i:St)|saint|lives in|resides in")
AS_A_DISEASE = re.compile(r"(?i)(?:^|[,:;(/]|\b(?:has|had|have|with|of|known|for|and|early|advanced|h/o)) ?$")
SURNAME_AFTER = re.compile(r" [A-Z][a-z]|, (?:M\.?D|DO|NP|RN|PA)\b")

# An injury's circumstances. The keys are words of the seventh characters' titles.
WHILE = _last(r"(?:while|whilst|was|were|during|injur\w+)(?: \w+){0,2}")
LATER_ENCOUNTERS = {
    "subsequent": words(
        r"heal(?:ing|ed)|unit(?:ing|ed)|(?:plaster|cast) off|subsequent|re-?check|f/u|post-?op\w*|non-?union"
        r"|recovering|(?:cast|wound) check"
        r"|mal-?union|follow(?:ing)?[- ]?up(?! (?:in|with|as|if|next)\b)|returns? (?:today )?for"
        r"|(?:cast|sutures?|staples?) (?:was |were )?remov\w+"
        r"|(?:weeks?|months?) (?:after|s/p|status post|out from)"
    ),
    "sequela": words(r"sequelae?|late effects?"),
}
HEALING = words(r"heal(?:ing|ed) well|well.healed|routine healing")
