"""`notecontrast code`: files of notes through a coder."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from nclib.coder.note_coder import Code, NoteCoder, require_top
from nclib.errors import UserError


def _read(path: Path) -> str:
    """Read a note with its line ends as they are, so that offsets count the file's own characters."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UserError(error.strerror) from None
    except UnicodeDecodeError:
        raise UserError("it is not UTF-8 text") from None
    if "\0" in text:
        raise UserError("it is not UTF-8 text")
    return text


def _as_json(name: str, codes: Sequence[Code]) -> str:
    rows = [asdict(code) | {"evidence": [span._asdict() for span in code.evidence]} for code in codes]
    return json.dumps({"id": name, "codes": rows})


def _in_words(name: str, codes: Sequence[Code], text: str | None) -> str:
    lines = [name if codes else f"{name}: no code reaches the threshold; --top K shows the best"]
    for code in codes:
        places = [
            f"{start}-{end}" + (f" {' '.join(text[start:end].split())!r}" if text else "")
            for start, end in code.evidence
        ]
        lines.append(f"  {code.score:.3f}  {code.code:<9}{code.description}  [{', '.join(places)}]")
    return "\n".join(lines)


def code(model: Path, paths: Sequence[Path], top: int | None, as_json: bool) -> None:
    """Print each file's codes. One that cannot be coded is named on stderr, and the others still go on."""
    require_top(top)
    coder, failures = NoteCoder.load(model), 0
    for path in paths:
        try:
            codes = coder.code(text := _read(path), top)
        except UserError as error:
            print(f"notecontrast: {path}: {error}", file=sys.stderr)
            failures += 1
            continue
        quoted = text if sys.stdout.isatty() else None  # a pipe or a file may well be a log
        print(_as_json(path.stem, codes) if as_json else _in_words(path.stem, codes, quoted), flush=True)
    if failures:
        raise UserError(f"{failures} of {len(paths)} files could not be coded")
