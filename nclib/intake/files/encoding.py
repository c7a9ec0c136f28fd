"""A user's file as text. This is the only place where its bytes are decoded."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chardet

from nclib.errors import UserError
from nclib.intake.files import archive
from nclib.intake.files.archive import Member

NOT_TEXT = "the text is not all UTF-8, UTF-16 or Windows-1252; save the file as UTF-8"
# With more to choose from, the library takes a short file's "naïve" for Czech or its "µg" for Thai.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_BLOCK_BYTES = 2**20
_SAMPLE_BYTES = 1000


@contextmanager
def decoded(
    file: Member, errors: str = "strict", first_bytes: int | None = None
) -> Iterator[io.TextIOWrapper]:
    """Open a file, or only its first bytes, as a stream of text with its line ends as they are."""
    with archive.opened(file) as opened:
        stream: Any = opened if first_bytes is None else io.BytesIO(opened.read(first_bytes))
        encoding = chardet.detect(_sample(stream), include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise UserError(f"{file}: {NOT_TEXT}")
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, encoding, errors, newline="")
        except UnicodeError:
            raise UserError(f"{file}: {NOT_TEXT}") from None


def _sample(stream: io.BufferedIOBase) -> bytes:
    """Return the line's rest from the first byte beyond ASCII, which may lie gigabytes into the file."""
    while block := stream.read(_BLOCK_BYTES):
        if not block.isascii():
            return re.findall(rb"[\x80-\xff][ -\xff]*", block + stream.read(_SAMPLE_BYTES))[0][:_SAMPLE_BYTES]
    return b""
