"""A column of dates in any common spelling. One that could be read in two ways is refused."""

from nclib.data.sources.intake import Intake

# The time of day is cut off, and every run of punctuation becomes a space, before these are tried.
_TIME = r"(T|:|,?\s+)\d{1,2}:\d\d.*$"
_PLAIN = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y", "%Y %b %d"]
_ORDERS = {"month_first": "%m %d %Y", "day_first": "%d %m %Y"}
_ADVICE = "write dates as 2019-04-23"


def add_date(intake: Intake, table: str, column: str, order: str | None = None) -> None:
    """Give a loaded table the column `day`. With no `order`, the other rows settle if 3/4 is in March."""
    db, name = intake.db, column.upper()
    db.execute(f"""
        CREATE OR REPLACE TABLE days AS  -- a row a spelling, which are far fewer than the table's rows
        SELECT spelling, {_spelled("month_first")} AS month_first, {_spelled("day_first")} AS day_first,
               {_counted()} AS counted, try_strptime(spelling, '%y%m%d') IS NOT NULL AS short_year
        FROM (SELECT DISTINCT {_day(column)} AS spelling FROM {table} WHERE {column} IS NOT NULL)""")
    rows = f"{table} JOIN days ON spelling = {_day(column)}"
    if order is None:
        by_month, by_day = (intake.count(rows, f"{each} IS NOT NULL") for each in _ORDERS)
        if by_month == by_day:
            cause = f"{name} could begin with the day or with the month; {_ADVICE}, or set data.date_order"
            intake.refuse(rows, "month_first IS DISTINCT FROM day_first", cause)
        order = "month_first" if by_month > by_day else "day_first"
    # 100412 is a day of 2174 to a spreadsheet. If every number reads as 2010-04-12 does, it is not that.
    counting = intake.count("days", "counted IS NOT NULL AND NOT (short_year AND length(spelling) = 6)")
    day = f"coalesce({order}, counted)" if counting else order
    cause = f"{name} is not a date with a four-digit year, in the order of the other rows; {_ADVICE}"
    intake.refuse(rows, f"{day} IS NULL", cause)
    db.execute(f"""ALTER TABLE {table} ADD COLUMN day DATE;
                   UPDATE {table} SET day = {day} FROM days WHERE spelling = {_day(column)};
                   DROP TABLE days""")


def _day(column: str) -> str:
    return f"regexp_replace({column}, '{_TIME}', '')"


def _spelled(order: str) -> str:
    text = r"regexp_replace(spelling, '^(\d{4})(\d\d)(\d\d)(\.0+|T?\d{6}Z?)?$', '\1 \2 \3')"
    text = rf"regexp_replace({text}, '^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|(\d)(st|nd|rd|th)\b', '\2', 'g')"
    text = f"trim(regexp_replace({text}, '[-/., ]+', ' ', 'g'))"
    # %Y would take the 3 of 3/4/2019 for a year, so each spelling must give one of four digits.
    tries = [f"try_strptime({text}, '{spelling}')::DATE" for spelling in [*_PLAIN, _ORDERS[order]]]
    return f"list_filter([{', '.join(tries)}], lambda day: year(day) >= 1000)[1]"


def _counted() -> str:
    """Return SQL that reads a spreadsheet's days since 1899 (to MIMIC's 2200s) or pandas' milliseconds."""
    number = r"try_cast(regexp_extract(spelling, '^(\d{5,13})([.,]\d+)?$', 1) AS BIGINT)"
    return f"""CASE WHEN {number} BETWEEN 10000 AND 120000 THEN DATE '1899-12-30' + {number}::INTEGER
                    WHEN {number} > 3e11 THEN epoch_ms({number})::DATE END"""
