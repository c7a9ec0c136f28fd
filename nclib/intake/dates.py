"""A column of dates in any common spelling. One that could be read in two ways is refused."""

from nclib import params
from nclib.intake.database import Intake

# The time of day is cut off, and every run of punctuation becomes a space, before these are tried.
_TIME = r"(T|:|,?\s+)\d{1,2}:\d\d.*$"
_PLAIN = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y", "%Y %b %d"]
_ORDERS = {"month_first": "%m %d %Y", "day_first": "%d %m %Y"}
# 20180502, or HL7's 20180502141500.25-0400. Its year is one that no count of milliseconds begins with.
_COMPACT = r"^(1[7-9]\d\d|2\d{3}|9999)(\d\d)(\d\d)([T ]?(\d\d){1,3})?(\.\d+)?(Z|[+-]\d\d:?(\d\d)?)?$"
_ADVICE = "write dates as 2019-04-23"

_DAY_ZERO = {"spreadsheet": "1899-12-30", "sas": "1960-01-01", "r": "1970-01-01"}
# Counted as SAS counts, these days are in 2041 to 2099, or after the shifted years of MIMIC, 2100 to 2214.
_NOT_SAS = "(number BETWEEN 29586 AND 51133 OR number BETWEEN 93138 AND 120000)"

# Programs write their first or last day for an unknown one. Some of those are told by their spelling alone:
# zeros, nines, the years 0, 1 and 10000, and a spreadsheet's day 0 and last day.
_NO_DAY = r"[0/. -]+|9{8}|(000[01]|10000)[-/].*|\w+[-/. ]\w+[-/. ]000[01]|00010101.*|-?infinity"
_NO_DAY += r"|(0?1\D0?0|0?0\D0?1)\D1900|2958465"
_REAL_DAYS = "BETWEEN DATE '1901-01-02' AND DATE '2249-12-31'"
_FIRST_AND_LAST_DAYS = "('1904-01-01', '1960-01-01', '1969-12-31', '1970-01-01', '2079-06-06', '2099-12-31')"


def add_date(intake: Intake, table: str, column: str, source: params.Source | None = None) -> None:
    """Give a loaded table the column `day`. What the source's keys leave open, the other rows may settle."""
    db = intake.db
    source = source or params.Source()
    name = " or ".join(source.columns.date or [column]).upper()
    spelling = f"regexp_replace({column}, '{_TIME}', '')"
    db.execute(rf"""
        CREATE OR REPLACE TABLE days AS  -- a row a spelling, which are far fewer than the table's rows
        SELECT spelling, {_spelled("month_first")} AS month_first, {_spelled("day_first")} AS day_first,
               try_cast(regexp_extract(spelling, '^(-?\d{{1,13}})([.,]\d+)?$', 1) AS BIGINT) AS number
        FROM (SELECT DISTINCT {spelling} AS spelling FROM {table} WHERE {column} IS NOT NULL)
        WHERE NOT regexp_full_match(spelling, '{_NO_DAY}');
        UPDATE days SET number = NULL WHERE month_first IS NOT NULL""")
    rows = f"{table} JOIN days ON spelling = {spelling}"
    order = source.date_order or _order(intake, rows, name)
    day = f"coalesce({order}, {_counted(intake, rows, name, source.day_numbers)})"
    cause = f"{name} is not a date with a four-digit year, in the order of the other rows; {_ADVICE}"
    intake.refuse(rows, f"{day} IS NULL", cause)
    db.execute(f"""
        ALTER TABLE {table} ADD COLUMN day DATE;
        UPDATE {table} SET day = {day} FROM days
        WHERE spelling = {spelling} AND {day} {_REAL_DAYS} AND {day} NOT IN {_FIRST_AND_LAST_DAYS};
        DROP TABLE days""")
    cause = f"{name} is a placeholder, such as 1900-01-01 or 9999-12-31, and is read as no date"
    intake.remark("placeholder_dates", table, f"{column} IS NOT NULL AND day IS NULL", cause)


def _spelled(order: str) -> str:
    text = rf"regexp_replace(spelling, '{_COMPACT}', '\1 \2 \3')"
    text = rf"regexp_replace({text}, '^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|(\d)(st|nd|rd|th)\b', '\2', 'g')"
    text = f"trim(regexp_replace({text}, '[-/., ]+', ' ', 'g'))"
    # %Y would take the 3 of 3/4/2019 for a year, so each spelling must give one of four digits.
    tries = [f"try_strptime({text}, '{spelling}')::DATE" for spelling in [*_PLAIN, _ORDERS[order]]]
    return f"list_filter([{', '.join(tries)}], lambda day: year(day) >= 1000)[1]"


def _order(intake: Intake, rows: str, name: str) -> str:
    """Tell from the other rows whether 3/4 is in March or in April."""
    by_month, by_day = (intake.count(rows, f"{each} IS NOT NULL") for each in _ORDERS)
    if by_month == by_day:
        cause = f"{name} could begin with the day or with the month; {_ADVICE}, or set data.date_order "
        cause += "(for embed, --date-order) to day_first or month_first"
        intake.refuse(rows, "month_first IS DISTINCT FROM day_first", cause)
    return "month_first" if by_month > by_day else "day_first"


def _counted(intake: Intake, rows: str, name: str, origin: str | None) -> str:
    """Return SQL that reads `number` as days since the origin, or as pandas' milliseconds since 1970."""
    is_days = "abs(number) < 3e6"  # up to the year 9999
    if origin is None:
        origin = "spreadsheet"
        is_days = "number BETWEEN 10000 AND 120000"
        # 100412 is a day of 2174 to a spreadsheet. If every number reads as 2010-04-12 does, it is not that.
        is_short_year = "length(spelling) = 6 AND try_strptime(spelling, '%y%m%d') IS NOT NULL"
        if not intake.count("days", f"{is_days} AND NOT ({is_short_year})"):
            is_days = "false"
        # A few days that SAS would not write may be slips. A quarter of them settle it.
        if 4 * intake.count("days", _NOT_SAS) < intake.count("days", is_days):
            cause = f"{name} counts days, which could be since 1899, as a spreadsheet's are, or since 1960, "
            cause += "as SAS's and Stata's are; set data.day_numbers (for embed, --day-numbers) "
            intake.refuse(rows, is_days, cause + "to spreadsheet, sas or r")
    return f"""CASE WHEN {is_days} THEN DATE '{_DAY_ZERO[origin]}' + number::INTEGER
                    WHEN number > 3e11 THEN epoch_ms(number)::DATE END"""
