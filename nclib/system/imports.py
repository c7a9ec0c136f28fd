"""The user's own files that this process has imported."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from nclib.system import digests

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_imported: dict[str, tuple[object, str]] = {}  # by path: a module's spec, and its hash when it was first seen


def is_installed(file: str) -> bool:
    return "-packages" + os.sep in file or file.startswith(_STANDARD_LIBRARY)


def hashes(more: Iterable[ModuleType] = ()) -> dict[str, str]:
    """Return the hash of each such file, and of those of the modules `more`.

    A file is hashed when it is first seen, since an edit after that does not reach the process.
    """
    for module in [*list(sys.modules.values()), *more]:
        spec = vars(module).get("__spec__") if issubclass(type(module), ModuleType) else None
        if not (spec and spec.has_location) or is_installed(spec.origin):
            continue
        package = spec.name.partition(".")[0]  # a library may write code of its own, as torch.compile does
        if package == "nclib" or is_installed(getattr(sys.modules.get(package), "__file__", None) or ""):
            continue
        path = os.path.abspath(spec.origin)
        if _imported.get(path, [None])[0] is not spec and os.path.isfile(path):
            _imported[path] = spec, digests.short(Path(path))
    return {path: digest for path, (_, digest) in _imported.items()}
