"""The coder that needs no training: MiniLM as it is published, the catalogue, and the weights beside this."""

import hashlib
import logging
import re
import shutil
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pooch
from filelock import FileLock

from nclib.coder.catalogue import Catalogue, as_name
from nclib.coder.index import Index
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import SIDES
from nclib.coder.matcher import SpanMatcher
from nclib.errors import UserError
from nclib.models import backbones, devices
from nclib.params import Backbone, Compute
from nclib.system import logs
from nclib.system.digests import digest

log = logging.getLogger(__name__)

SYSTEM = "icd10cm"
BACKBONE = Backbone(name="sentence-transformers/all-MiniLM-L6-v2", attention="dense")
SHIPPED = Path(__file__).parent
_CALIBRATION = ("mixer.safetensors", "coder.json")  # the second comes last, and marks a folder as complete
_LATER_ENCOUNTER = -4  # in place of a code's commonness, so that it does not crowd the shortlist
_SIDE = re.compile(r",? ?\b(?:right|left|bilateral)\b")


def catalogue() -> Catalogue:
    """Return the billable codes. Those that differ only in side or encounter share their names."""
    from nclib.coder.lexicon import building  # it parses the tabular list, which takes seconds

    listed = tabular.load()
    names = defaultdict(list)
    sided = set()
    for name, code in reversed(building.names()):  # the one that counts most comes first
        words = listed.words.of_name(name)
        if listed.codes.get(words) == tabular.NO_CODE or "subsequent" in words:
            continue
        if words & SIDES and listed.codes.get(words - SIDES, "")[:3] == code[:3]:
            name = _SIDE.sub("", name)
            sided.add(tabular.stem_of(code))
        names[tabular.stem_of(code)].append(as_name(name))
    rows = []
    for code, title in building.billable().items():
        stem = listed.stem(code)
        rate = _LATER_ENCOUNTER if stem.sevenths.get(code) else stem.commonness
        if stem.code in sided:
            rate = min(rate, 0) - 1
        own = list(dict.fromkeys(names[stem.code] or [as_name(title)]))
        rows.append((f"{SYSTEM}:{code}", title, own, float(rate)))
    codes = pd.DataFrame(rows, columns=["label", "description", "names", "form_rate"]).set_index("label")
    return Catalogue(codes.assign(training_notes=0))


def resolve(coder: str | Path) -> Path:
    """Return a coder's folder. The name icd10cm stands for this coder, unless there is one of that name."""
    folder = Path(coder).expanduser()
    return _cached() if str(coder) == SYSTEM and not (folder / "coder.json").exists() else folder


def _cached() -> Path:
    """Return this coder's folder in the user's cache, and build it there on first use."""
    made_from = digest([Path(__file__), *(SHIPPED / name for name in _CALIBRATION)])
    key = hashlib.sha256(
        f"{made_from} {tabular.key()} {version('notecontrast-workbook')}".encode()
    ).hexdigest()[:12]
    path = pooch.os_cache("notecontrast") / f"{SYSTEM}-{key}"
    if not (path / _CALIBRATION[-1]).exists():
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot write {path} ({error.strerror}); set XDG_CACHE_HOME") from None
        with FileLock(path / ".lock"):
            if not (path / _CALIBRATION[-1]).exists():
                with logs.sent_to(logs.to_stderr):  # it takes minutes, which a caller in Python must hear too
                    log.info(f"building the index of ICD-10-CM, once, in {path}")
                    index().write(path)
                for name in _CALIBRATION:
                    shutil.copyfile(SHIPPED / name, path / name)
    return path


def index() -> Index:
    matcher = devices.place(SpanMatcher(backbones.load(BACKBONE)[0]), Compute(precision="native"))
    return Index.build(matcher, catalogue())
