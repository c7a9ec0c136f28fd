"""The sheets of an Excel file, as rows of text."""

import datetime
import io
from typing import NamedTuple

import python_calamine as calamine

from nclib.errors import UserError
from nclib.intake.files import archive
from nclib.intake.files.archive import Member

CELL_LIMIT = 32_767  # characters. Excel cuts a longer text to this.
_EXACT_BELOW = 1e15  # Excel keeps 15 digits of a number


class Sheet(NamedTuple):
    name: str
    rows: list[list]  # of cells as they are stored, from the sheet's row 1


def sheets(file: Member) -> list[Sheet]:
    """Return the sheets that are visible and hold anything."""
    with archive.opened(file) as stream:
        content = io.BytesIO(stream.read())
    try:
        book = calamine.load_workbook(content)
        shown = [
            book.get_sheet_by_name(each.name, load_merged_cells=False)
            for each in book.sheets_metadata
            if each.visible == calamine.SheetVisibleEnum.Visible
            and each.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except calamine.CalamineError:
        raise UserError(f"{file} is not an Excel file, or is damaged, or has a password") from None
    return [
        Sheet(sheet.name, [row[sheet.start[1] :] for row in sheet.to_python(skip_empty_area=False)])
        for sheet in shown
        if sheet.start
    ]


def only(file: Member, found: list[Sheet]) -> Sheet:
    """Return the one sheet that could be meant."""
    if len(found) > 1:
        names = f"{found[0].name!r} and {found[1].name!r}"
        raise UserError(f"{file}: the sheets {names} could both be the table; save each as a file of its own")
    return found[0] if found else Sheet("", [])


def is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def text(cell: object) -> str:
    """Spell a cell as a CSV would. A number that has lost digits keeps the form that shows it."""
    if isinstance(cell, int | float) and abs(cell) >= _EXACT_BELOW:
        return f"{cell:E}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.time):  # on day 0, as a date cell that was filled with a zero is
        return f"1899-12-30 {cell}"
    return str(cell)
