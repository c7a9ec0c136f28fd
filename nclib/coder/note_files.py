"""`notecontrast code`: files, folders and tables of notes through a coder, to the screen or to a table."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nclib.coder import MOST_CHARACTERS, answers, in_batches, require_top
from nclib.errors import UserError
from nclib.intake.files import encoding, scans
from nclib.system import logs
from nclib.system.collector import uncollected

log = logging.getLogger(__name__)

_NOTE_ENDINGS = (".txt", ".text", ".md", ".htm", ".html", ".rtf")  # in a folder


class Note(NamedTuple):
    id: str
    where: str  # for a message
    text: str | UserError


def _read(path: Path) -> str | UserError:
    """Read a note with its line ends as they are, so that offsets count the file's own characters."""
    try:
        with encoding.decoded(path, first_bytes=4 * (MOST_CHARACTERS + 2)) as file:  # at most 4 a character
            text = file.read(MOST_CHARACTERS + 1)
    except UserError as error:
        return error
    if "\0" in text:
        return UserError(f"{path} is neither plain text nor a table that is {scans.KINDS}")
    return text


def _is_table(path: Path) -> bool:
    ending = path.suffix.lower()
    return ending == ".zip" or (ending != ".txt" and scans.stem(path.name) is not None)


def _named(paths: Sequence[Path]) -> list[tuple[str, Path]]:
    """List the files with their ids: a file's name without its ending, or its path if two share a name."""
    found = []
    for path in paths:
        below = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
        notes = [each for each in below if each.suffix.lower() in _NOTE_ENDINGS and "/." not in f"/{each}"]
        found += [(each.with_suffix("").as_posix(), path / each) for each in notes] or [(path.stem, path)]
    uses = Counter(name for name, _ in set(found))
    return [(name if uses[name] == 1 else path.as_posix(), path) for name, path in found]


def _notes(files: Sequence[tuple[str, Path]]) -> Iterator[Note]:
    for name, path in files:
        if path.is_dir():
            yield Note(name, str(path), UserError(f"it has no file that ends in {', '.join(_NOTE_ENDINGS)}"))
        elif not _is_table(path):
            text = _read(path)
            yield Note(name, str(path) if isinstance(text, str) else "", text)  # an error names its file
        else:
            from nclib.intake import to_embed  # pandas and DuckDB take a second, and only tables need them

            try:
                for rows in to_embed.notes(path, as_written=True):
                    for id, text, row in zip(rows["id"], rows["text"], rows["row"], strict=True):
                        yield Note(id, f"{path}, row {row}", text)
            except UserError as error:
                yield Note(name, "", error)


def _line(name: str, text: str, codes: Sequence[dict], as_json: bool) -> str:
    if as_json:
        return json.dumps({"id": name, "codes": codes})
    quotes = sys.stdout.isatty()  # a pipe or a file may well be a log
    lines = [name if codes else f"{name}: no code reaches the threshold; --top K shows the best"]
    if codes and codes[0]["edition"]:
        lines[0] += f" (ICD-10-CM of {codes[0]['edition']})"
    for code in codes:
        places = [
            f"{start}-{end}" + (f" {' '.join(text[start:end].split())!r}" if quotes else "")
            for start, end in (span.values() for span in code["evidence"])
        ]
        described = code["description"]
        if code["assertion"] != "affirmed":
            described += f" ({code['assertion']})"
        lines.append(f"  {code['score']:.3f}  {code['code']:<9}{described}  [{', '.join(places)}]")
    return "\n".join(lines)


def code(
    model: str | Path,
    paths: Sequence[str | Path],
    top: int | None,
    as_json: bool,
    out: str | Path | None = None,
    all_mentions: bool = False,
) -> None:
    """Print or write each note's codes. One that cannot be coded is named on stderr, and the others go on."""
    require_top(top)
    files = list(map(Path, paths))
    out = Path(out) if out else None
    if out:
        answers.require_writable(out, files)
    missing = [path for path in files if not path.exists()]
    for path in missing:
        log.info(f"{path}: No such file or directory")
    if len(missing) == len(files):
        raise UserError("there is no note to code")
    notes = _notes(_named([path for path in files if path.exists()]))
    with uncollected():
        from nclib.coder import coders, icd10cm  # torch takes seconds, so mistakes are reported first

        model = icd10cm.resolve(model)
        coder = coders.load(model)
    failed = len(missing)
    done = 0
    journal = answers.Journal(out, model, top, all_mentions) if out else None
    for batch in in_batches(notes):
        texts = [note.text for note in batch if isinstance(note.text, str)]
        new = [text for text in texts if not (journal and text in journal)]
        answered = dict(zip(new, coder._answers(new, top, all_mentions), strict=True))
        for name, where, text in batch:
            codes = answered.get(text, []) if isinstance(text, str) else text
            if isinstance(text, UserError) or isinstance(codes, UserError):
                log.info(f"{where}: {codes}".removeprefix(": "))
                failed += 1
                continue
            done += 1
            if doubt := coder._doubt(text):
                log.warning(f"{where}: {doubt}")
            if not journal:
                print(_line(name, text, answers.as_rows(codes), as_json), flush=True)
                continue
            if text in answered:
                journal.keep(text, codes)
            journal.add(name, text)
            log.log(logs.COUNT, f"coded {done:,} notes")
    if journal:
        print(journal.finish(is_complete=not failed))
    if failed:
        raise UserError(f"{failed:,} of {failed + done:,} notes could not be coded")
    if not done:
        raise UserError("there is no note to code")
