"""The admissions of each task and split, as the literature published them: CAML's, KEPT's and Edin's."""

import ast
import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pooch
import pyarrow as pa
from pyarrow import feather

from nclib import params
from nclib.errors import UserError
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.settings import SPLITS

COUNTS = {  # train, dev and test admissions. CAML's and KEPT's are Table 8 of the NoteContrast paper.
    "caml": {"full": (47_723, 1_631, 3_372), "top50": (8_066, 1_573, 1_729), "rare50": (249, 20, 142)},
    "edin_icd9": {"full": (154_542, 21_980, 32_804)},
    "edin_icd10": {"full": (89_099, 13_378, 19_802)},
}

HOST = "https://raw.githubusercontent.com"
_CAML = "jamesmullenbach/caml-mimic/44a47455070d3d5c6ee69fb5305e32caec104960/mimicdata/mimic3/{}_hadm_ids.csv"
_KEPT = "whaleloops/KEPT/0b808592c6b5a7dbc4dbd08c7d1762cae46eb319/collectrare50data.py"
_EDIN = "JoakimEdin/medical-coding-reproducibility/c0e1d4261f73ea36deae0392c7fe3bf1486ab981/files/data"
_EDIN += "/mimiciv_icd{0}/mimiciv_icd{0}_split.feather"
FILES = {  # lists -> address on the host -> SHA-256
    "caml": {
        _CAML.format("train_full"): "abc4601d2cb798c7f26d35a4aa38b84b0050af03e102e455ab70651d654cb964",
        _CAML.format("dev_full"): "5bc77377a675b17631844f6253ecec5c0b2b39c294aebe34aebbd2c733d8efb4",
        _CAML.format("test_full"): "2861293b9057a3aa20b21b397590e4f148aceebdaa705622acf748ccb1b7216c",
        _CAML.format("train_50"): "aee261aa45a2d89368e4da275c6c0a601b8bfc2c22e3af915d89adbc068716d2",
        _CAML.format("dev_50"): "bcd69c3be3f4d8a7d29252ac8b5b99f197875b639ab12cf3ab324ee11612ea9e",
        _CAML.format("test_50"): "cc3d3c22cbf0c68b62508712d4fc27baf5a5cb9705c1c8f8b6fc1618332c49b2",
        _KEPT: "51e26014420f41131f56a9d3d30b6cc8f152cf545e90bd28e26148c31fd80b57",
    },
    "edin_icd9": {_EDIN.format(9): "b60d01628b76aa8874cb52bb06aa07f9d18ed03a441cbf0884e9b748300ab4bf"},
    "edin_icd10": {_EDIN.format(10): "f913edf80c41f52c0865c2c802ab65d0d7b24fdfc03307564d2808bb9a672b61"},
}
_ID = re.compile(r'\W*(\d+|\d(?:\.\d{1,3})?e\+0\d)(?:\.0+)?[\s",;]*', re.ASCII)  # R writes 1e+05


class Listed(NamedTuple):
    task: str
    split: str
    encounter_id: str
    labels: list[str]  # rare50's, as KEPT wrote them


@dataclass(frozen=True)
class Lists:
    name: str
    rows: list[Listed]
    altered: list[str]  # names of the files that are not the published ones


def find(data: params.Data) -> list[Member]:
    """Find the lists' files at any depth in `data.lists_path`. Without that path, return no files."""
    if not data.lists or not data.lists_path:
        return []
    members = archive.members(data.lists_path)
    found = []
    for address in FILES[data.lists]:
        wanted = PurePosixPath(address).name
        names = [name for name in members if PurePosixPath(name).name == wanted]
        if not names and (stem := scans.stem(wanted)):
            names = [name for name in members if scans.stem(PurePosixPath(name).name) == stem]
        if not names:
            raise UserError(f"data.lists_path: {data.lists_path} has no {wanted}; it is at {HOST}/{address}")
        # KEPT's repository carries CAML's files too, and two equal copies leave nothing to choose.
        one_kind = len({_bytes(members[name]) for name in names}) == 1
        found.append(members[names[0] if one_kind else archive.nearest(data.lists_path, names)])
    return found


def download(name: str) -> list[Path]:
    """Return the lists' paths in the user's cache, fetching them from their authors the first time."""
    pooch.get_logger().setLevel("WARNING")
    paths = []
    for address, checksum in FILES[name].items():
        file = PurePosixPath(address).name
        url = f"{HOST}/{address}"
        try:
            paths.append(Path(pooch.retrieve(url, checksum, file, pooch.os_cache("notecontrast"))))
        except (OSError, ValueError) as error:
            cause = "could not be downloaded" if isinstance(error, OSError) else "has another checksum"
            raise UserError(
                f"data.lists: {url} {cause}; put the files that docs/data.md lists in a folder, "
                "and set data.lists_path to it"
            ) from None
    return paths


def read(data: params.Data) -> Lists:
    assert data.lists
    files = find(data) or list(download(data.lists))
    rows = []
    altered = []
    for file, (address, checksum) in zip(files, FILES[data.lists].items(), strict=True):
        parse = {"csv": _caml, "py": _kept, "feather": _edin}[address.rpartition(".")[2]]
        rows += parse(file)
        if hashlib.sha256(_bytes(file)).hexdigest() != checksum:
            altered.append(file.name)
    seen = set()
    for row in rows:
        if (row.task, row.encounter_id) in seen:
            raise UserError(f"data.lists: admission {row.encounter_id} is twice on the {row.task} lists")
        seen.add((row.task, row.encounter_id))
    return Lists(data.lists, rows, altered)


def _bytes(file: Member) -> bytes:
    with archive.readable(file):
        return file.read_bytes()


def _caml(file: Member) -> list[Listed]:
    """Read an admission's id from each line of a file named as train_50_hadm_ids.csv is."""
    split, size = file.name.split("_")[:2]
    rows = []
    for number, line in enumerate(reader.read_lines(file), 1):
        if match := _ID.fullmatch(line):
            rows.append(Listed("top50" if size == "50" else "full", split, f"{float(match[1]):.0f}", []))
        elif line.strip(' \t",;').lower() not in ("", "hadm_id"):
            raise UserError(f"{file}, row {number}: expected an admission's id alone")
    return rows


def _kept(file: Member) -> list[Listed]:
    """Read the six list literals of KEPT's script, which is parsed and never run."""
    try:
        statements = ast.parse(reader.read_text(file)).body
    except (SyntaxError, ValueError):
        raise UserError(f"{file} is not Python; was a web page saved in its place?") from None
    literals = {
        statement.targets[0].id: [getattr(item, "value", None) for item in statement.value.elts]
        for statement in statements
        if isinstance(statement, ast.Assign)
        and isinstance(statement.targets[0], ast.Name)
        and isinstance(statement.value, ast.List)
    }
    rows = []
    for split in SPLITS:
        ids = literals.get(f"{split}_ids")
        labels = literals.get(f"{split}_labels")
        if ids is None or labels is None or len(ids) != len(labels):
            raise UserError(f"{file}: expected {split}_ids and {split}_labels, as lists of one length")
        for number, (name, codes) in enumerate(zip(ids, labels, strict=True), 1):
            if not (isinstance(name, str) and re.fullmatch(r"\d+_\d+", name) and isinstance(codes, str)):
                raise UserError(f"{file}: entry {number} of {split} is not a SUBJECT_HADM id with codes")
            rows.append(Listed("rare50", split, name.split("_")[1], list(dict.fromkeys(codes.split(";")))))
    return rows


def _edin(file: Member) -> list[Listed]:
    try:
        table = feather.read_table(io.BytesIO(_bytes(file)), ["_id", "split"])
    except (pa.ArrowException, OSError, ValueError):
        raise UserError(f"{file} is not a Feather file with the columns _id and split") from None
    splits = {"train": "train", "val": "dev", "test": "test"}
    rows = []
    for number, row in enumerate(table.to_pylist(), 1):
        match = _ID.fullmatch(str(row["_id"]))
        if match is None or row["split"] not in splits:
            raise UserError(f"{file}, row {number}: expected an admission's id, and train, val or test")
        rows.append(Listed("full", splits[row["split"]], f"{float(match[1]):.0f}", []))
    return rows
