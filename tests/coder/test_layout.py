"""A note's items and their headings, and HTML read as text."""

import re
from itertools import pairwise
from random import Random

import pytest

from nclib.coder.text import layout
from nclib.coder.text.markup import refuse_rtf, without_markup
from nclib.errors import UserError

SCRAPS = [
    *["no", "No", "fever", "Gout", "of", "and", "Yes", "Family history", "PLAN", "Dr.", "E.", "coli", "3.5"],
    *["\n", "\n", "\n\n", "\n- ", "\n1. ", "2)", "[ ]", "[x]", "[**Dr. 1**]", "[**", "Y/N", "....", "Zoë 😀"],
    *'():;,.?-•#|"\t',
]
TAGS = [
    "<p>",
    "</p>",
    "<br>",
    "<td>",
    "<h1>",
    "<!--",
    "-->",
    "<script>",
    "<",
    ">",
    "&amp;",
    "&#0;",
    "&fjlig;",
]


def scrambled(seed, scraps=SCRAPS):
    rng = Random(seed)
    return "".join(rng.choice(scraps) + rng.choice(["", " ", " ", "  "]) for _ in range(rng.randrange(40)))


def read(text):
    return [" ".join(text[item.start : item.end].split()) for item in layout.items(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \n-----\n", ""),
        ("It hurts! Since when? A week; maybe two. Ok", "It hurts!|Since when?|A week;|maybe two.|Ok"),
        ("no rash. cough is better.", "no rash.|cough is better."),
        ("No rash.Cough is better.", "No rash.|Cough is better."),
        ('She said "no pain." Gout (mild.) Home', 'She said "no pain."|Gout (mild.)|Home'),
        ("Dr. Roy gave 2.5 mg b.i.d. for E. coli vs. Proteus, e.g. in urine.", None),
        ("Take it b.i.d. Gout is quiet.", "Take it b.i.d.|Gout is quiet."),
        ("No hepatitis B. Anemia noted.", "No hepatitis B.|Anemia noted."),
        ("NO H. PYLORI SEEN.", None),
        ("Code J18.9 at example.org, bed No. 4.", None),
        ("Sent to [**St. Elsewhere; Ward. 2**] today.", None),
        ("* Gout\n• Anemia\n  - Asthma\n# COPD\n#5 Acne", "Gout|Anemia|Asthma|COPD|Acne"),
        ("1. Gout\n2) Anemia\n(3) Asthma\n4.Acne\nb. Rash", "Gout|Anemia|Asthma|Acne|Rash"),
        ("Gout\nE. coli sepsis\n2.5 cm cyst", "Gout|E. coli sepsis|2.5 cm cyst"),
        ("no latex allergy\nheart failure\ngout", "no latex allergy|heart failure|gout"),
        ("NO LATEX ALLERGY\rHEART FAILURE\rGOUT.", "NO LATEX ALLERGY|HEART FAILURE|GOUT."),
        ("Hepatitis A\nGout", "Hepatitis A|Gout"),
        ("Diagnoses: 1. Gout 2. Diabetes type 2 3. Acne", "Diagnoses:|Gout|Diabetes type 2|Acne"),
        ("1) Diabetes type 2. Gout", "Diabetes type 2.|Gout"),
        ("Problems - No rash - Gout - Acne", "Problems|No rash|Gout|Acne"),
        ("Abdomen - Soft and flat", None),
        ("The film showed no\neffusion or\nmass. Home.", "The film showed no effusion or mass.|Home."),
        ("She denies chest\npain at rest.", "She denies chest pain at rest."),
        ("Seen by Dr.\nRoy today.", "Seen by Dr. Roy today."),
        ("- No fever or night\n  sweats\n- Gout", "No fever or night sweats|Gout"),
        ("No sign of\n\ngout", "No sign of|gout"),
        ("Gout: No Acne: Yes Heart failure: No", "Gout: No|Acne: Yes|Heart failure: No"),
        ("Gout? No. Acne..... yes", "Gout? No.|Acne..... yes"),
        ("[ ] Gout  [x] Acne", "Gout|Acne"),
        ("Lungs: no wheeze or crackles", None),
        (
            "Gout FAMILY HISTORY: acne Social History: smokes",
            "Gout|FAMILY HISTORY:|acne|Social History:|smokes",
        ),
    ],
)
def test_the_items_of_a_text(text, expected):
    assert "|".join(read(text)) == (text if expected is None else expected)


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("Family history\nGout", "Family history"),
        ("FAMILY HISTORY: acne. Gout", "FAMILY HISTORY:"),
        ("Family history:\n\nAcne\n\nGout", "Family history:"),
        ("Family history:\nAcne\nPlan\nGout", "Plan"),
        ("Family history:\nAcne\nOn the ward:\nGout", "On the ward:"),
        ("Family history:\nAcne\nWARD ROUND\nGout", "WARD ROUND"),
        ("Family history:\nAcne\n## Today\nGout", "Today"),
        ("Family history:\nAcne\nCOPD\nGout", "Family history:"),
        ("Family history:\nAcne\n\nGout", ""),
        ("Family history: acne\nGout", ""),
        ("Family history:\n- Acne\nGout", ""),
        ("Family history:\n  Acne\nGout", ""),
        ("- Family history:\n  - Acne\n- Gout", ""),
        ("Family history:\nAcne\nWard round: gout", ""),
        ("Family history:\n" + "Acne\n" * layout.MOST_ITEMS + "Gout", ""),
        ("Family history: " + "Acne. " * layout.MOST_SENTENCES + "Gout.", ""),
    ],
)
def test_the_heading_that_governs_the_last_item(text, heading):
    assert layout.items(text)[-1].heading == heading


def test_items_are_ordered_disjoint_and_trimmed_and_hold_every_word():
    for text in map(scrambled, range(400)):
        items = layout.items(text)
        assert all(one.end <= other.start for one, other in pairwise(items)), text
        assert all((own := text[item.start : item.end]) and own == own.strip() for item in items), text
        for word in re.finditer(r"[^\W\d]{2,}", text):
            assert any(item.start <= word.start() and word.end() <= item.end for item in items), text


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_every_kind_of_line_end_reads_alike(line_end):
    for text in map(scrambled, range(200)):
        other = text.replace("\n", line_end)
        assert read(other) == read(text), text
        assert [item[2:] for item in layout.items(other)] == [item[2:] for item in layout.items(text)], text


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<div>No rash</div><div>Gout<br/>Acne</div>", "No rash|Gout|Acne"),
        ("<p>No <em>new</em>\nrash.</p>", "No new rash."),
        ("<style>p {a: b}</style><!-- <p>Acne</p> --><script>if (a<b) c()</script>Gout", "Gout"),
        ("<tr>\n<td><p>Gout</p></td>\n<td><p>No</p></td></tr><tr><td>Acne<td>Yes", "Gout No|Acne Yes"),
        ('<p title="a>b">Rash &amp; itch,&nbsp;T&#62;38<o:p></o:p></p>', "Rash & itch, T> 38"),
    ],
)
def test_html_is_read_as_its_text(page, expected):
    assert "|".join(read(without_markup(page))) == expected


@pytest.mark.parametrize(
    "text", ["BP <120, HR >90", "Name: <unknown>", "a <b and c> d", "D&C; R&notes; A & B", "K <3 --> replace"]
)
def test_plain_text_is_not_taken_for_html(text):
    assert without_markup(text) == text


def test_removing_markup_moves_no_word():
    for text in (scrambled(seed, [*SCRAPS, *TAGS * 2]) for seed in range(400)):
        stripped = without_markup(text)
        assert len(stripped) == len(text)
        assert all(text[slice(*word.span())] == "Gout" for word in re.finditer("Gout", stripped))


def test_rtf_is_refused_by_name():
    with pytest.raises(UserError, match=r"RTF.*plain text"):
        refuse_rtf("\n{\\rtf1\\ansi Gout\\par}")
