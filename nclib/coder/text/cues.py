"""The words that make a finding negated, a relative's or hypothetical, and the words that end their reach.

They are in the manner of NegEx and ConText (Chapman and colleagues), and are matched against squeezed text.
"""

import re

from nclib.coder.text.wording import HEADING, RELATIVE


def words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w/])(?:{pattern})(?!(?<=\w)\w)", re.IGNORECASE)


_NOT = r"(?:not|never|no longer|\w{2,6}n' ?t)"
_BE = r"(?:is|are|was|were|been|be|remains?|appears?|came back)"
_ADVERB = r"(?:(?:\w{3,14}ly|also|both|all|then|ever|now|later|again|thus|therefore) )?"
_TO_HAVE = (
    r"ha(?:ve|d|ving)|got|show(?:n|ed|ing)?|(?:reveal|present|report|suggest|support|detect|exhibit|suffer"
    r"|complain|confirm)(?:ed|ing)?|(?:demonstrat|experienc|indicat|endors|not|notic|describ|observ)(?:ed?"
    r"|ing)|develop(?:ed)?|identify|find|see|feel|give|recall|meet criteria|diagnosed|accompanied by"
    r"|(?:known|found|thought|felt|appear|seem) to (?:have|be)|(?:consistent|compatible|associated) with"
    r"|(?:suggestive|indicative|aware) of|(?:concerning|suspicious|positive) for|complicated by|due to"
)

# Negation. A `list` cue surely governs a list. A `short` one stops at a comma, unless an "or" follows.
NEGATION = words(
    r"(?P<list>(?<!not )den(?:y|ies|ied|ying)(?: (?:having|that s?he (?:has|had|is)|(?:having|ever) had))?"
    r"|(?:negative|neg\.?|-ve|unremarkable) for|free (?:of|from)|(?<!acquired )(?<!congenital )absence of"
    r"|(?<!not )(?<!be )(?<!not been )(?:rule[sd] out(?: for)?|exclude[sd])(?=:| (?!(?:by|with|on|in|as|and"
    rf"|at)\b)\w)|negatives (?:include[ds]?|are|were)|{_NOT} {_ADVERB}(?:been )?(?:{_TO_HAVE})(?: (?:with"
    r"|from))?(?! (?:to|h(?:is|er)|well|better|by|in|on|at)\b)|fail(?:s|ed)? to (?:show|reveal|demonstrate)"
    r"|(?:no ?one|nobody|none of)(?: \w+){0,5}? ha(?:s|ve|d)|nothing to (?:suggest|indicate)"
    r"|(?:low|little) (?:\w+ )?(?:suspicion|concern) (?:for|of)|none of (?:these|the following)|ruling out"
    r"|at no (?:point|time) did \w+ \w+)"
    r"|(?P<short>(?<!with or )(?<!with and )(?:without|w/o)|rather than|(?<=[,:] )-(?=[a-z])"
    rf"|{_NOT}(?= (?:a )?(?:smok|dr[iau]nk))"
    r"|(?<!do )(?<!does )(?<!did )(?<!can )(?<!ould )(?<!will )(?<!may )(?<!or )(?<!if )(?:not|(?:is"
    r"|was)n' ?t)(?= (?!\w+(?:ed|ing|ly|ble|en|wn)\b|(?:on|yet|otherwise|elsewhere|well|at|to|be|just|for|as"
    r"|so|very|sure|clear|all|under|a candidate|rule|exclude|present|found|better|until)\b)))"
    r"|no longer (?:has|is)|no(?![-.]| longer)|nil|nor|neither"
)
# These make a list of what follows a bare "no" or "without".
EVIDENCE = words(r"(?:history|hx|evidence|signs?|symptoms|complaints?) (?:of|for)|h/o|any")
# So do these before "without", which otherwise only qualifies a diagnosis: "cirrhosis without ascites, gout".
EXAMINED = re.compile(
    r"(?:^|[,:] |\b(?:soft|clear|supple|regular|normal|rhythm|well|is|was|and|\w*tender|rrr|ctab?) )$",
    re.IGNORECASE,
)
# The cue is spent on the noun, and the finding stands: "no significant change in the effusion".
PSEUDO = words(
    r"(?:(?:an?|any|much|significant|substantial|appreciable|interval|further|apparent|obvious|major|real"
    r"|definite|clinical|notable|marked|overall|recent|acute|new|other|evidence of|signs? of|measurable"
    r"|radiographic|relevant|meaningful|specific|\w{3,14}ly) ){0,4}"
    r"(?:(?:change|improvement|response|increase|decrease|reduction|relief|success|resolution|progression"
    r"|worsening|deterioration|difference|benefit|effect|control|regression|remission"
    r"|(?<=interval )(?:growth|enlargement))s?"
    r"(?= ?[.,;]|$| (?:in|of|to|on|from|with|since|was|is|seen|noted)\b)(?! in (?:h(?:is|er) )?(?:vision"
    r"|hearing|bowel|bladder|appetite|weight|mental|voice|stool|taste|smell))|doubt|question|wonder|matter)"
)
# These complete a denial, whatever comes next: "no known allergies, asthma, gout".
COMPLETE = words(
    r"(?:allerg(?:y|ies)|delay|incident|complications?|issues|problems|distress|habits|events"
    r"|history(?: of (?:note|interest))?|complaints)(?=,| and | (?-i:[A-Z][a-z]))(?!,(?: \w+){0,3},? or\b)"
)
NEGATED_BEFORE = words(
    rf"(?P<verb>(?:(?:has|have|had) {_ADVERB})?{_BE} {_ADVERB})?(?:(?:ruled out|excluded|denied|absent"
    r"|(?P<result>negative|neg)(?! for))(?=[.,;)]| ?$| (?:by|with|on|in|as|and|at|but|after|today|x ?\d)\b)"
    r"|unlikely(?! to)|(?<!did )(?<!does )(?<!do )(?:not|no longer|never) (?:been )?(?:seen|found|identified"
    r"|present(?! with)|observed|detected|noted|appreciated|visuali[sz]ed|demonstrated|evident|confirmed"
    r"|suspected|elicited)(?! to))|(?P<short>(?:is|are|was|were))n' ?t (?:seen|found|present|identified"
    r"|observed|detected|noted)"
)
NEGATED_WORD = words(r"non-? ?(?:smoker|diabetic|drinker)|\w{3,20}(?=-free\b| free(?:[.,;]|$| since| for))")
DOUBT = re.compile(r"(?:not|n' ?t|never)(?: \w{2,14}){0,3} $", re.IGNORECASE)  # "cannot be ruled out"
TEST = words(
    r"(?:test(?:s|ing)?|serolog(?:y|ies)|screen(?:s|ing)?|cultures?|pcr|swabs?|markers|stud(?:y|ies)) for"
)
NOT_A_RESULT = words(r"work-? ?up|evaluation|investigations?|biopsy of|margins?|gram|triple|rh")

# The reach of a cue.
_VERB = r"has|have|had|is|was|(?P<plural>are|were)|remain(?:s|ed)|show(?:s|ed)|reveal(?:s|ed)|persist(?:s|ed)"
_TURN = (
    r"but|however|although|though|except|apart|aside|besides|other than|yet|only|just|which|who|whose|that"
    r"|because|until|when|while|whereas|so|s?he|they|we|i(?= [a-z])|you|patient|pt|there"
)
CLAUSE = words(
    rf"(?P<verb>{_VERB})|{_TURN}|after|since|despite|during|before|given|due|secondary to|related to|from"
    r"|(?<!the )following|caused|attributed|(?:setting|context|cause|source|etiology|spite) of|to explain"
    r"|(?<!consistent )(?<!compatible )with(?! (?:exertion|activity|urination|meals|\w+ing(?=,| or\b)))"
    r"|(?<!evidence )(?<!concern )(?<!concerning )(?<!suspicion )(?<!suspicious )(?<!criteria )for"
    r"|(?:(?<=exacerbation )|(?<=flare )|(?<=trigger )|(?<=complications ))of|of (?:his|her|their|your)"
    r"|(?:the|h(?:is|er)) known|present(?:s|ed|ing)|admit(?:s|ted)|diagnosed|treated|consulted|came|referred"
    r"|developed|underwent|started|continues?|reports|complain(?:s|ed)|endorse[sd]|positive|includes?|c/o"
    r"|s/p|likely|probabl[ey]|presumed|\+(?:ve)?|[-–—](?= )|(?!(?:of|for|following|including|these):)\w++ ?:"
)
BREAK = re.compile(r"[;()]")
WAS_SEEN = re.compile(r" (?:seen|noted|identified|appreciated|heard|present)\.?$", re.IGNORECASE)
ASIDE = re.compile(r"\((\w{1,20}|(?:e\.g|i\.e|such as|including)[^()]{0,80}|[\w ]{1,30},[^()]{1,80})\)")
NEXT_ITEM = re.compile(r",(?: and\b)?|\band\b(?!/)", re.IGNORECASE)
OR = words(r"n?or")
# An item with one of these says something of its own: "no fever, pneumonia seen on the film".
PREDICATE = words(
    r"(?P<seen>seen|noted|found|identified|appreciated|observed|detected|present|heard|reported)|confirmed"
    r"|improv(?:ed|ing|es)|resolv(?:ed|ing)|stable|(?:un)?controlled|managed|unchanged|suspected|feels|takes"
    r"|taking|uses|needs|requir(?:es|ed|ing)|smokes|drinks|lives|appears|looks|worse|better|normal|intact"
)
HINT = words(
    r"^ ?(?:known|an?|the|h(?:is|er)|mild|moderate|severe|slight|small|some|trace|now|still|current(?:ly)?"
    r"|ongoing|persistent|longstanding|occasional|possible|history|hx|h/o|former|ex|newly|soft|good|clear|at"
    r"|in)|on(?! (?:exertion|urination|swallowing|inspiration|chronic))|today|(?<=[a-z\d] )\d{2,}"
)
# After a sure cue, these make no clause of an item: "denies rash, severe headache, loss of the voice".
IN_A_NAME = words(r"severe|persistent|of(?: the| an?)?")
OPENING = words(rf"{_TURN}|[(:]|(?P<governs>{_VERB}|with|due to|after|since|admitted|treated|for(?= ))")

# Relatives.
FAMILY_HISTORY = words(
    r"(?<!personal and )(?:(?:fam(?:ily|ilial|\.)?|maternal|paternal)(?: medical)? (?:history|hx|h/o)|f/?hx"
    rf"|f/h|fh(?= ?[:+]| (?:of|is|positive|significant|notable)\b))(?: (?:{_BE} {_ADVERB}|includes?)\b)?"
)
_INFORMS = (
    r"to|notic\w+|noted|reported|observed|seen|found|brought|called|asked|said|told|stated|requested|taken"
    r"|given|agreed|decided|concerns?|questions?|concerned|worried|updated|informed|present|here|at|aware"
    r"|h(?:im|er)|unable|able|(?:the|a) (?:primary |main )?(?:care\w+|historian|nurse|doctor)|visit\w+"
    r"|contacted|caring|helping|giving|managing|notified|taught|educated|instructed|counsell?ed|advised"
    r"|the patient"
)
KIN = words(
    rf"(?:{RELATIVE})(?:-in-law)?(?:(?P<whose>' ?s?(?= (?!report|account|house|home|request|care|concern"
    r"|help|arms|advice|insist|death|funeral|milk)))|(?: \([^()]{1,30}\)"
    rf"|,? aged? \d{{1,3}},?)?(?P<who>,? who)? ?{_ADVERB}(?:(?:ha[sd]|have)(?: been)?+|(?:is|was|were"
    rf"|are)(?= {_ADVERB}(?:diagnosed|treated|affected|known|being|operated|hospitali[sz]ed|deceased|alive"
    r"|living|positive|ill|sick|an? |\w+ic\b|obese|blind))|with|w/|died|dying|deceased|passed|suffer\w+"
    rf"|developed|diagnosed|affected|carr(?:y|ies)|underwent|history|hx|h/o|s/p|[:=–—-])(?!(?: {_ADVERB}"
    rf"| not | been )(?:{_INFORMS})\b)(?!(?<=-)\w{{1,2}}-))"
)
# A fragment that opens on a relative, as "Mother asthma". The next word must not be a verb.
KIN_FIRST = words(
    r"(?!relative )"  # an adjective there, as in "Relative lymphocytosis"
    rf"(?:(?:maternal|paternal|older|younger) )?(?:{RELATIVE}),? (?!(?:{_INFORMS}|\w+(?:ed|ing|ly)|of|and"
    r"|or|is|was|ha[sd]|have|are|were|will|would|can|does|did|also|in|on|cysts?|cells?|artery|vessel|mary"
    r"|reports?|says?|states?|notes?|thinks?|feels?|felt|denies|describes|believes|wants|asks|helps|gives"
    r"|gave|saw|took|brings|calls|came|drove|requests|recalls|confirms|endorses|provides|manages"
    r"|mentions)\b)\w+"
)
# Before a relative, these make a companion of them, or the patient herself: "a 40-year-old mother with".
COMPANION = re.compile(
    r"\b(?:(?:with|by|per|from|told|according to)(?: (?:h(?:is|er)|the|their))?|(?:an?|is a|this)"
    r" (?:[\w-]{1,8} ){0,2}[\w-]{0,12}(?:old|yo|y/o)) $",
    re.IGNORECASE,
)
KIN_AFTER = words(
    r"(?:(?:in|affect(?:s|ed|ing)) (?:(?:h(?:is|er)|my|the|patient's|an?|both|one|two|three|several|multiple"
    rf"|other|maternal|paternal|older|younger|first.degree|of) ){{0,4}}(?!(?<=in )children)(?:{RELATIVE}"
    r"|family)(?!')(?! (?:artery|vessel|history|medicine|practice|meeting|room|planning))|on (?:h(?:is|er)"
    r"|the) \S{6,9} side)"
)
OCCURS = words(r"(?:runs?|(?:is|was|are|were) \w+) $")  # between a finding and "in her mother"
KIN_NOTED = re.compile(
    r"(?:\(|[:|–—-] |(?<=\w\w\w)(?<!with)(?<!\bh(?:is|er))(?<!\bper) (?-i:(?=[A-Z])))"
    rf"(?:(?:maternal|paternal) )?(?:{RELATIVE})(?=[).,;]|$| and | at \d| age)",
    re.IGNORECASE,
)
A_RELATIVE = words(RELATIVE)
ANY_KIN = words(rf"{RELATIVE}|family|maternal|paternal")
_CARE = (
    r"present(?:s|ed|ing)|admitted|referred|consulted|attended|comes|came|brought|here|now|today|discharged"
    r"|complain(?:s|ed|ing)"
)
CARE = words(_CARE)
PATIENT = words(
    r"(?:patient|pt)(?!'s)|personal(?:ly)?|h(?:im|er)self|own|(?:and|but|while|whereas|so) (?:s?he|i|you)"
    rf"|(?<=, )(?:s?he|(?:and |who |was |is ){{0,3}}(?:{_CARE}))|but|(?-i:(?=[A-Z]))(?:{HEADING})(?= ?:)"
)
AFTER_HISTORY = words(rf"{_CARE}|who|s?he|was|is|has|had|developed|underwent|and (?:a )?history of")

# What has not happened.
_ACT = (
    r"call|return|come back|seek|contact|notify|alert|page|tell|watch|look out|be alert|observe"
    r"|(?:go|report) to (?:the |an )?(?:nearest )?(?:emergency|ed|er|hospital)"
    r"|get (?:\w+ )?help|let (?:us|your \w+) know"
)
CONDITION = words(
    r"(?:if|unless)(?! (?:needed|necessary|possible|tolerated|so|not|indicated|required|able"
    r"|any[,.)])(?!\w))|in the event (?:of|that)|in case(?: of)?|should (?:you|s?he|they|there|the|any)"
    r"|^should|whether|(?:^|(?<=\bto )|(?<=please )|(?<=should )|(?<=will )|(?<=, )|(?<=\bor )|(?<=and )"
    rf"|(?<=: ))(?:{_ACT})(?: (?!in\b|on\b|next\b|clinic for)[\w'/.-]{{1,60}}){{0,8}}? (?:for|with|when"
    r"|about|at the first)(?! (?:an? |your |routine )?(?:follow|f/u|re-?check|appointment|repeat|refill"
    r"|management|treatment|review|results|ongoing|further|h(?:is|er)\b|your\b))"
    r"|(?:return )?precautions(?: \w+){0,2},? (?:for|including)"
)
# The finding is real, and only its course is in question: "if your asthma gets worse".
ITS_COURSE = words(
    r"(?:your|h(?:is|er)|the|this)(?: [\w'-]{1,20}){1,4}? (?:worsens?|persists?|continues?|flares?|improves?"
    r"|(?:gets?|becomes?|is) worse|(?:does|do|is) ?(?:not|n' ?t) (?:improv\w+|get|resolve|settle"
    r"|controlled))"
)
CONSEQUENCE = words(
    rf"(?<=, )(?:then|please|{_ACT}|s?he|we|you (?:should|must|can|may)|the patient|take|start|stop|use|give"
    r"|consider|will|continue|increase(?= the)|hold)|then|otherwise|but|because|given|since|in the setting of"
)
RISK = words(
    r"(?:risks?|chance|danger) (?:of|for)|risk factors? for|risks(?: \w+){0,4}?,? includ(?:e[sd]?|ing)"
    r"|side effects(?: \w+){0,3}? includ(?:e|ing)|(?:to |will |can )prevent|prevent(?:s|ing)|to avoid"
    r"|(?:prevention|prophylaxis|ppx|protection|vaccin\w+|immuni[sz]\w+) (?:of|for|against)|(?:screen(?:ed"
    r"|ing)?|monitor(?:ed|ing)?|watch(?:ed|ing)|look(?:ing)?|tested|test|evaluate|assess|check"
    r"|surveillance) (?:closely )?for(?! h(?:is|er) )"
    r"|(?<!not )(?<!n't )(?<!unable to )(?<!not \w{5} )(?:rule[- ]out|r/o)|to exclude|(?:may|might|can"
    r"|could) (?:cause|develop|get|lead to|result in|experience)|(?:warned|cautioned) (?:of|about|against)"
    r"|(?:educated|counsell?ed|instructed) (?:on|about|regarding) (?:the )?(?:warning )?(?:signs|symptoms)"
    r"|differential(?: diagnos[ie]s)? (?:includ(?:e[sd]?|ing)|is|of)"
)
RISK_AFTER = words(
    r"(?:(?:heart|colon|colorectal|breast|lung|cervical|prostate|skin|stress|pressure|hepatitis"
    r"|deep \w{4,6}) )?[\w/-]{1,30}(?= (?:prophylaxis|ppx|prevention|precautions|screening|vaccin\w+"
    r"|risk(?! (?:of|for)))\b)"
)
PENDING = words(
    r"(?:(?:should|must|will|(?:needs?|has|is|remains|yet) to) be|to be) (?:ruled out|excluded|prevented)"
)
CAME_TRUE = words(r"(?:was|is|were|came back) positive|confirmed")

# Sections, by the whole of their heading, and the sentences that show that one is over.
SECTIONS = {
    "family": words(  # not one that it shares with the patient's own history
        r"(?!.*\b(?:social|personal|past|medical (?:and|&))\b)"
        r"(?:family|.*\b(?:fam(?:ily)?\b.*\b(?:history|hx|conditions|problems)|f/?hx?)\b.*)"
    ),
    "negated": words(
        r"(?:\w+ ){0,2}negatives|(?:pertinent )?(?:negative|absent|denied)(?: findings| symptoms| history)?"
        r"|\w+ (?:absent|denied)|not present|denied by (?:the )?patient"
    ),
    "hypothetical": words(
        r"(?:\w+ )?(?:return|warning|danger) (?:precautions|signs)|differentials?(?: diagnos[ie]s)?|ddx|risks"
        r"|(?:possible|potential) (?:complications|side effects|risks)"
        r"|(?:when|reasons) to (?:call|return|seek).*"
    ),
}
STATEMENT = words(
    rf"{_CARE}|patient|pt|we|i(?= [a-z])|you|year.old|exam(?:ination)?|admission|treat(?:ed|ing)|started"
    r"|continued?|show(?:s|ed)|reveal(?:s|ed)|seen|found|confirm(?:s|ed)|underwent|reports|endorses|takes"
    r"|x-ray|ct|mri|personal|smokes|lives|known|follow.?up|(?:well.)?controlled"
)
PERSON = words(r"s?he|h(?:is|er)|diagnosed|developed")  # the patient, unless a relative was named
VERB = words(rf"{_VERB}|positive|present")
BUT = words(r"but|however|except|positive|endorses")
