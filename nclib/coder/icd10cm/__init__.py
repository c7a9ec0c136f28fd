"""The coder that needs no training: MiniLM as it is published, and the files beside this, from build.py."""

import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from nclib import pretrained
from nclib.coder.catalogue import Catalogue
from nclib.pretrained import cache, compact

SHIPPED = Path(__file__).parent
INDEX = SHIPPED / "index.xz"
CALIBRATION = (SHIPPED / "mixer.safetensors", SHIPPED / "coder.json")


def resolve(coder: str | Path) -> Path:
    """Return a coder's folder. The name icd10cm stands for this coder, unless a folder has a model."""
    if pretrained.is_named(coder) and not Path(coder, "coder.json").exists():
        return cache.folder("coder", [INDEX, *CALIBRATION], _unpack)
    return Path(coder).expanduser()


def unpack_index(into: Path) -> None:
    arrays = compact.read(INDEX)
    compact.write_files(arrays, into)
    save_file(compact.weights(arrays), into / "model.safetensors")
    vectors = compact.name_vectors(Catalogue.read(into / "catalogue.parquet").names, arrays)
    stored: compact.Arrays = {
        "names": vectors.astype(np.float16),
        "groups": arrays["groups"].astype(np.int64),
    }
    save_file(stored, into / "names.safetensors")


def _unpack(into: Path) -> None:
    unpack_index(into)
    for path in CALIBRATION:
        shutil.copyfile(path, into / path.name)
