"""Whose code may run. What a user's own profile names does; what a run's params name needs their consent.

As in Jupyter, the answers are kept in the user's own folder, so a run cannot bring its consent with it.
"""

import hashlib
from pathlib import Path

from platformdirs import user_data_path

from nclib.errors import UserError
from nclib.system import digests

_named_by_runs: dict[str, Path] = {}  # FILE:NAME, and the run that this process took it from


def file_of(reference: str) -> Path:
    return Path(f"{reference.rpartition(':')[0]}.py")


def neighbours(reference: str) -> list[Path]:
    """Return the file with those beside it that it could import."""
    folder = file_of(reference).parent
    return sorted({*folder.glob("*.py"), *folder.glob("*/*.py")})


def _entry(*parts: str) -> Path:
    return user_data_path("notecontrast") / "trusted" / hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _consent_entry(reference: str) -> Path:
    return _entry(reference, digests.digest(neighbours(reference)))


def _keep(entry: Path) -> None:
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()
    except OSError as error:
        advice = "set XDG_DATA_HOME to a folder of yours"
        raise UserError(f"cannot note your own code in {entry.parent} ({error.strerror}); {advice}") from None


def add_own(reference: str) -> None:
    """Remember the user's own code by its place, so that their runs may name it however it is edited."""
    if not _entry(reference).exists():
        _keep(_entry(reference))


def add_from_run(reference: str, run: Path) -> None:
    _named_by_runs[reference] = run


def consent(reference: str) -> None:
    """Trust someone else's code, for as long as it and its neighbours stay as they are."""
    _keep(_consent_entry(reference))


def is_trusted(reference: str) -> bool:
    if reference not in _named_by_runs:
        return True
    return _entry(reference).exists() or _consent_entry(reference).exists()


def require(reference: str) -> None:
    if not is_trusted(reference):
        run = _named_by_runs[reference]
        raise UserError(
            f"the run {run} names code that you have not trusted, {file_of(reference)}. "
            f"Read it, and then give your consent with: notecontrast trust {run}"
        )
