"""A column of dates in any common spelling. One that could be read in two ways is refused."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nclib.sources import reader

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# The time of day is cut off, and every run of punctuation becomes a space, before these are tried.
_TIME = r"(T|,?\s+)\d{1,2}:\d\d.*$"
_PLAIN = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_MONTH_FIRST, _DAY_FIRST = "%m %d %Y", "%d %m %Y"


def add_date(db: DuckDBPyConnection, table: str, file: reader.Member, column: str) -> None:
    """Give a loaded table the column `date`. Whether 3/4 is in March is settled by the other rows."""
    month_first, day_first = _as_date(column, _MONTH_FIRST), _as_date(column, _DAY_FIRST)
    [(by_month, by_day)] = db.execute(
        f"SELECT count({month_first}), count({day_first}) FROM {table}"
    ).fetchall()
    name, advice = column.upper(), "write dates as 2019-04-23"
    if by_month == by_day:
        cause = f"{name} could begin with the day or with the month; {advice}"
        reader.refuse(db, table, file, f"{month_first} IS DISTINCT FROM {day_first}", cause)
    date = month_first if by_month > by_day else day_first
    cause = f"{name} is not a date with a four-digit year, in the order of the other rows; {advice}"
    reader.refuse(db, table, file, f"{column} IS NOT NULL AND {date} IS NULL", cause)
    db.execute(f"ALTER TABLE {table} ADD COLUMN date DATE; UPDATE {table} SET date = {date}")


def _as_date(column: str, order: str) -> str:
    text = f"regexp_replace({column}, '{_TIME}', '')"
    text = rf"regexp_replace({text}, '^(\d{{4}})(\d\d)(\d\d)$', '\1 \2 \3')"
    text = f"trim(regexp_replace({text}, '[-/., ]+', ' ', 'g'))"
    # %Y would take the 3 of 3/4/2019 for a year, so each spelling must give one of four digits.
    tries = [f"try_strptime({text}, '{spelling}')::DATE" for spelling in [*_PLAIN, order]]
    return f"list_filter([{', '.join(tries)}], lambda day: year(day) >= 1000)[1]"
