"""Models small enough to ship: what a cheap guess leaves of each number is rounded, and then compressed."""

import lzma
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load, load_file, save

from nclib.models import hub

Arrays = dict[str, np.ndarray]
_FILE, _WEIGHT, _STEP = "file:", "weight:", ":step"
_LEAST_NAMES = 4  # that have a word, for it to get a vector
_RIDGE = 0.3
_WORD_STEP = 0.025


def write(arrays: Arrays, path: Path) -> None:
    path.write_bytes(lzma.compress(save({name: np.ascontiguousarray(one) for name, one in arrays.items()})))


def read(path: Path) -> Arrays:
    return load(lzma.decompress(path.read_bytes()))


def rounded(name: str, values: np.ndarray, step: float) -> Arrays:
    counts = np.round(values / step)
    dtype = np.min_scalar_type(-int(np.abs(counts).max()) - 1)
    return {name: counts.astype(dtype), name + _STEP: np.array([step], np.float32)}


def restored(name: str, arrays: Arrays) -> np.ndarray:
    return arrays[name].astype(np.float32) * arrays[name + _STEP]


def of_files(folder: Path) -> Arrays:
    """Return every file of a folder, except tensors and hidden files, as bytes."""
    paths = (
        path for path in sorted(folder.rglob("[!.]*")) if path.is_file() and path.suffix != ".safetensors"
    )
    return {_FILE + path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in paths}


def of_file(name: str, content: bytes) -> Arrays:
    return {_FILE + name: np.frombuffer(content, np.uint8)}


def write_files(arrays: Arrays, folder: Path) -> None:
    for name in _starting(_FILE, arrays):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(arrays[_FILE + name].tobytes())


def _starting(prefix: str, arrays: Arrays) -> list[str]:
    return [name.removeprefix(prefix) for name in arrays if name.startswith(prefix) and _STEP not in name]


def _published(name: str, shape: tuple[int, ...], minilm: Arrays) -> np.ndarray:
    """Return MiniLM's value of a weight, or zeros if it has none. A longer position table repeats."""
    return np.resize(minilm.get(name.partition("lm.bert.")[2], np.zeros(1, np.float32)), shape)


def of_weights(weights: Mapping[str, np.ndarray], step: Callable[[str, np.ndarray], float]) -> Arrays:
    """Return how weights differ from MiniLM's. `step` chooses how finely, from a name and a difference."""
    minilm = load_file(hub.minilm_weights())
    arrays: Arrays = {}
    for name, weight in weights.items():
        difference = weight - _published(name, weight.shape, minilm)
        if re.search(r"\.lm\.(cls|lm_head\.decoder)\.", name):  # nothing that ships predicts masked tokens
            difference = np.zeros_like(difference)
        arrays |= rounded(
            _WEIGHT + name, difference.ravel(), step(name, difference) if difference.any() else 1
        )
        arrays[f"shape:{name}"] = np.array(weight.shape, np.int32)
    return arrays


def weights(arrays: Arrays) -> Arrays:
    minilm = load_file(hub.minilm_weights())
    found = {}
    for name in _starting(_WEIGHT, arrays):
        shape = tuple(arrays[f"shape:{name}"])
        found[name] = np.asarray(
            restored(_WEIGHT + name, arrays).reshape(shape) + _published(name, shape, minilm)
        )
    return found


def _words(names: Sequence[str]) -> Any:
    """Return a sparse [names, words]: which of the commoner words each name has. All have the empty word."""
    from scipy import sparse  # only unpacking needs it, and every use of a coder imports this file

    worded = [["", *re.findall(r"\w+", name.lower())] for name in names]
    lengths = np.array(list(map(len, worded)))
    columns = pd.factorize(np.array(list(chain(*worded)), object))[0]
    values = (lengths**-0.5).repeat(lengths).astype(np.float32)
    bags = sparse.csr_array((values, (np.arange(len(names)).repeat(lengths), columns)))
    return bags[:, np.bincount(columns) >= _LEAST_NAMES]


def of_name_vectors(names: Sequence[str], vectors: np.ndarray, step: float) -> Arrays:
    """Guess a name's vector as a sum of its words', which leaves a sixth of its variance to be stored."""
    bags = _words(names)
    gram = (bags.T @ bags).toarray() + _RIDGE * np.eye(bags.shape[1], dtype=np.float32)
    arrays = rounded("words", np.linalg.solve(gram, bags.T @ vectors), _WORD_STEP)
    return arrays | rounded("names", vectors - bags @ restored("words", arrays), step)


def name_vectors(names: Sequence[str], arrays: Arrays) -> np.ndarray:
    """Return [names, width], each of length 1."""
    vectors = _words(names) @ restored("words", arrays) + restored("names", arrays)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
