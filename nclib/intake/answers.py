"""Files that give notes their codes: gold ones, a system's answers, or candidates for the re-ranker.

A row holds a note's id and one code, with or without a score, or all of its codes in one cell or in many.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from nclib.errors import UserError
from nclib.intake.database import NOTHING, Intake, id_in_digits, or_null, trimmed
from nclib.intake.files import reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column
from nclib.system import spreadsheets

IDS = ["encounter_id", "hadm_id", "admission_id", "admission", "note_id", "_id", "id"]
_NAMES = "code icd_code icd9_code icd10_code label icd9 icd10 icd prediction target"
_CODE = Column("code", [name + end for name in _NAMES.split() for end in ("", "s")], holds="codes")
_SCORE = Column("score", ["score", "scores", "probability", "prob", "logit", "confidence"], required=False)
_RANK = Column("rank", required=False)
# Nearly every code has a digit by its second character.
_CODE_FORM = r"(?i)(icd\w+:)?([A-Z]?\d[\w.]+|QA\d[\w.]*|[BCDFGHX][0-9A-HJ-NP-Z]{3}([0-9A-HJ-NP-Z]{3})?)"
_BETWEEN_CODES = r"""[\s;,|\[\]{}"']+"""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_BARE_ID = rf"[^{scans.SEPARATORS}]*|\d{{1,3}}(,\d{{3}})+"  # it holds no separator, unless as 7,001 does
_EXPECTED = "expected two values, an id and a code"
_JUDGED = 100  # rows, from which the layout of a file without known names is told

Row = tuple[int, list[str]]  # its number and its cells


def _columns(ids: Sequence[str]) -> list[Column]:
    return [Column("id", ids), _CODE, _SCORE, _RANK]


def named_columns(file: Member, ids: Sequence[str] = IDS) -> list[Column] | None:
    """Check a header that names the code in a word that we know, and return its columns. Else return None."""
    if scans.kind(file.name) in ("CSV", "Excel"):
        split = scans.headers(file)
        headers = [names for names in split if len(names) > 1 and _CODE.among(names) and not _is_wide(names)]
        if not headers:
            return None
        others = [name for name in headers[-1] if not any(c.among([name]) for c in (_CODE, _SCORE, _RANK))]
        ids = [*ids, *others] if len(others) == 1 else ids  # a lone other column is the id, by any name
    reader.describe(file, columns := _columns(ids))
    return columns


def _is_wide(header: list[str]) -> bool:
    """Tell whether the columns after the id are one name with numbers, as dx1 and dx2 are."""
    return len(header) > 2 and len({re.sub(r"[\W_\d]+$", "", name.lower()) for name in header[1:]}) == 1


def load(intake: Intake, files: Sequence[Member], ids: Sequence[str] = IDS) -> None:
    """Add files' rows to the table `loaded`, of id, code, score, rank, file and row."""
    for file in files:
        if columns := named_columns(file, ids):
            intake.load("loaded", [file], columns)
        else:
            add(intake, file, unnamed(file))


def add(intake: Intake, file: Member, rows: Sequence[tuple[int, str, str, str | None]]) -> None:
    """Add rows of line number, id, codes and score to `loaded`."""
    reader.create_table(intake.db, "loaded", _columns(IDS))
    intake.register("lines", ["row", "id", "code", "score"], rows, row="int64")
    query = "INSERT INTO loaded SELECT id, code, score, NULL, ?, -row FROM lines"  # see `scans.place`
    intake.db.execute(query, [str(file)])


def rank(intake: Intake, what: str = "note") -> None:
    """Make the table `answers` from `loaded`, with a row a code. A row with no code keeps its id.

    `value` is higher for better: the score, else minus the rank, else minus `place`, the order in the file.
    """
    db = intake.db
    name = rf"regexp_replace({id_in_digits(trimmed('id'))}, ?, '\1')"
    values = ", ".join(f"{column} = {or_null(column)}" for column in ("code", "score", "rank"))
    db.execute(f"UPDATE loaded SET id = {name}, {values}", [f"^'({spreadsheets.FORMULA})"])
    intake.refuse("loaded", "code IS NOT NULL AND coalesce(id, '') = ''", f"the {what}'s id is empty")
    intake.refuse_rounded("loaded", "id")
    cause = "a code has a decimal comma; export the codes as text"
    intake.refuse("loaded", r"regexp_full_match(code, '\d{1,3},\d{1,2}')", cause)
    value = "-place"
    for column, sign in [("rank", "-"), ("score", "")]:
        if intake.count("loaded", f"{column} IS NOT NULL"):
            value = f"{sign}TRY_CAST(replace({column}, ',', '.') AS DOUBLE)"
            is_no_number = f"code IS NOT NULL AND NOT coalesce(isfinite({value}), false)"
            intake.refuse("loaded", is_no_number, f"the {column} is not a number")
    codes = f"list_filter(string_split_regex(code, ?), lambda c: {or_null('c')} IS NOT NULL)"
    query = (
        f"CREATE TABLE cells AS SELECT code AS cell, {codes} AS codes FROM (SELECT DISTINCT code FROM loaded)"
    )
    db.execute(query, [_BETWEEN_CODES])
    rows = "loaded LEFT JOIN cells ON code = cell"
    has_words = f"len(codes) > 1 AND NOT list_bool_and([regexp_full_match(c, '{_CODE_FORM}') FOR c IN codes])"
    intake.refuse(rows, has_words, "a long value is not a code, nor a list of codes")
    db.execute(f"""
        CREATE TABLE answers AS
        SELECT id, code, {value} AS value, place, file, row
        FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY file, abs(row), nth) AS place
              FROM (SELECT id, score, rank, file, row, unnest(listed) AS code,
                           generate_subscripts(listed, 1) AS nth
                    FROM (SELECT *, if(len(codes) > 0, codes, [NULL]) AS listed FROM {rows})))""")


def _is_code(cell: str) -> bool:
    """Tell whether a cell begins with a code."""
    first = next(filter(None, re.split(_BETWEEN_CODES, cell)), "")
    return re.fullmatch(_CODE_FORM, first) is not None


def unnamed(file: Member) -> list[tuple[int, str, str, str | None]]:
    """Return the rows, for `add`, of a table that has no header or one with unknown column names."""
    header, rows, bare = _split(file)
    judged = [cells for _, cells in rows[:_JUDGED] if len(cells) > 1]
    is_code_first = judged and all(_is_code(cells[0]) and not _is_code(cells[1]) for cells in judged)
    if len(header) > 1 and (is_code_first or _names_code(header[0]) > _names_code(header[1])):
        rows = [(number, [*cells[1:2], cells[0], *cells[2:]]) for number, cells in rows]
    elif is_code_first:
        raise UserError(f"{file}, row {rows[0][0]}: the id must come first and the code second")
    scores = _scores(file, rows, header)
    if is_wide := scores is None and any(len(cells) > 2 for _, cells in rows):
        _require_a_note_a_row(file, rows)
    elif bare:
        raise UserError(f"{file}, row {bare[0]}: {_EXPECTED}")
    codes = (";".join(cells[1:] if is_wide else cells[1:2]) for _, cells in rows)
    values = zip(rows, codes, scores or [None] * len(rows), strict=True)
    return [(number, cells[0], code, score) for (number, cells), code, score in values]


def _split(file: Member) -> tuple[list[str], list[Row], list[int]]:
    """Return the line above the rows, the rows, and the numbers of those that have no separator."""

    def fit(cells: list[str]) -> int:  # a cell of several codes does not outweigh the id's own separator
        has_id = len(cells) > 1 and re.fullmatch(_BARE_ID, cells[0]) is not None
        return has_id and any(map(_is_code, cells[:2]))

    def is_row(cells: list[str]) -> bool:  # a line with an id or a code is data, however broken
        has_id = any(re.fullmatch(r"\S*\d\S*", name) and not _names_code(name) for name in cells[:1])
        return has_id or any(map(_is_code, cells[1:2]))

    lines = reader.read_lines(file)
    separator, skipped = scans.find_header(lines, fit, is_row)
    filled = [
        (number, cells) for number, line in enumerate(lines, 1) if (cells := scans.cells(line, separator))
    ]
    titles = [row for row in filled[:skipped] if row[0] <= skipped]
    rows = filled[len(titles) :]
    header = titles[-1][1] if titles else []
    if titles and not rows and not re.fullmatch(r'[\w "]+([\t,;|][\w "]+)+', lines[titles[-1][0] - 1]):
        raise UserError(f"{file}, row {titles[0][0]}: {_EXPECTED}")
    return header, rows, [number for number, _ in rows if separator not in lines[number - 1]]


def _names_code(name: str) -> bool:
    return re.search("icd|code|label|diag|pred", name, re.IGNORECASE) is not None and ":" not in name


def _require_a_note_a_row(file: Member, rows: list[Row]) -> None:
    """Refuse further columns that are something else than codes, such as scores, titles or other ids."""
    seen = set()
    for number, (name, *codes) in rows:
        given = [code for code in codes if f"'{code.upper()}'" not in NOTHING]  # NA pads short rows
        odd = (re.match(r"0[.,]\d|[1-9]\d{5,}$", code) or not _is_code(code) for code in given)
        if any(odd) or name in seen:
            advice = "for a score in every row, or other columns, add a header that names id, code and score"
            raise UserError(f"{file}, row {number}: {_EXPECTED}, or an id once with all its codes; {advice}")
        seen.add(name)


def _scores(file: Member, rows: list[Row], header: list[str]) -> list[str | None] | None:
    """Return each row's score if the third column is of scores or ranks, and None if it is of codes."""
    coded = [cells for _, cells in rows if len(cells) > 1]
    if not coded or not all(len(cells) == 3 and _NUMBER.fullmatch(cells[2]) for cells in coded):
        return None
    of_notes = defaultdict(list)
    for name, _, third in coded:
        of_notes[name].append(float(third.replace(",", ".")))
    is_named = _SCORE.among(header) == [2]
    could_be_codes = all(re.fullmatch(r"\d{2,5}(\.\d{0,2})?", cells[2]) for cells in coded)
    if len(of_notes) == len(coded) and could_be_codes and not is_named:
        return None
    if is_named or not all(value.is_integer() for values in of_notes.values() for value in values):
        return [cells[2] if len(cells) > 1 else None for _, cells in rows]
    # Whole numbers are ranks or scores. Either way, rows that are sorted by them are sorted best first.
    steps = {(a > b) - (a < b) for values in of_notes.values() for a, b in pairwise(values)}
    if steps >= {1, -1} or (1 in steps and _RANK.among(header)):
        advice = "add a header that names id, code, and rank or score"
        raise UserError(f"{file}: the third column could be a rank or a score; {advice}")
    return [None] * len(rows)
