"""The coder cleans a note in Python, and the prepared tables are cleaned in SQL. The two must agree."""

import random
import time

import duckdb
import numpy as np
import pytest
from conftest import tiny_notes

import nclib
from nclib.coder import reading
from nclib.coder.text import assertions, cleaning, wording
from nclib.data.cleaning import CLEAN, REPLACEMENTS, SPACE

ENCODER = tiny_notes()
PIECES = [
    *["no ", "fever", "e", "A", "2", ". ", "'", "é", "漢", "😀", "m²", "10⁹", "\x1c"],
    *[" ", " ", "\r\n", "\n", "\xad\n", "\xad", "\u200b", "\u2060", "\ufe0f", "\ufeff"],
    *["[**Name 1**]", "[**", "**]", "[", "]", "*", "\uff3b\uff0a\uff0a", "ﬁ", "ﬃ", "\uff45", "\u2212"],
    *[
        "\u0301",
        "\u0323",
        "\u0344",
        "\u1112",
        "\u1161",
        "\u11ab",
        "\u2126",
        "\u212b",
        "\u095b",
        "\u0bc6\u0bbe",
    ],
]


def scrambled(seed):
    rng = random.Random(seed)
    pieces = [*PIECES, *rng.sample(sorted(REPLACEMENTS), 3), *rng.sample(SPACE, 3)]
    return "".join(rng.choices(pieces, k=rng.randrange(25)))


def in_sql(texts):
    query = f"SELECT list_transform($1::TEXT[], lambda text: {CLEAN.replace('{}', 'text')})"
    with duckdb.connect() as db:
        return db.execute(query, [texts]).fetchall()[0][0]


def test_python_and_sql_clean_a_note_alike():
    texts = [scrambled(seed) for seed in range(2000)]
    for text, expected in zip(texts, in_sql(texts), strict=True):
        assert cleaning.cleaned(text) == expected, ascii(text)


def test_a_note_is_read_as_the_words_of_its_sql_form_and_each_span_points_at_its_own():
    texts = [scrambled(seed) for seed in range(200)]
    for text, expected in zip(texts, in_sql(texts), strict=True):
        note = reading.read(text, ENCODER)
        assert note.words == [word[0].lower() for word in reading.meaningful(expected)], ascii(text)
        for (start, end), (first, last) in zip(note.characters, note.word_range, strict=True):
            quoted = cleaning.cleaned(text[start:end]).lower()
            assert len(quoted) and 0 <= start < end <= len(text), ascii(text)
            if quoted.isascii():
                assert all(word in quoted for word in note.words[first:last]), ascii(text)


@pytest.mark.parametrize(
    ("written", "word"),
    [
        ("ﬁbrosis", "fibrosis"),
        ("cuﬀ", "cuff"),
        ("\uff47\uff4f\uff55\uff54", "gout"),
        ("pneu\xad\nmonia", "pneumonia"),
        ("ane\u200bmia", "anemia"),
        ("acne\u0301", "acné"),
    ],
)
def test_an_odd_spelling_is_one_plain_word_whose_evidence_is_all_of_it(written, word):
    text = f"\ufeffConﬁrmed by [**Name 1**]. She de\xadnies {written}\u200b."
    note = reading.read(text, ENCODER)
    start, end = note.characters[-1].tolist()
    assert note.words[-1] == word and text[start:end] == written
    assert assertions.ASSERTIONS[note.assertions[-1]] == nclib.assertion(text, start, end) == "negated"


def test_a_space_stands_where_its_gap_begins():
    flat = cleaning.on_one_line(" [**a**] b[**c**] \n d[**e**]f [**g**]")
    assert flat.text == "b df"
    np.testing.assert_array_equal(flat.starts, [9, 10, 20, 28])


@pytest.mark.parametrize(
    "unit", ["[**", "[** ", "[***]", "\uff3b**", "\xad", "\u0301\u0323", "\u1161", " \n"]
)
def test_hostile_input_takes_linear_time(unit):
    """At this length, a quadratic search or sort would take a minute or more."""
    text = "a" + unit * (200_000 // len(unit))
    began = time.process_time()
    wording.plain(text)
    cleaning.cleaned(text)
    assert time.process_time() - began < 5
