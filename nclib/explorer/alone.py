"""`notecontrast explore`: the explorer of one aligned model, as a page, with no run."""

from pathlib import Path

import numpy as np

from nclib import params, pretrained, silver
from nclib.errors import COPY_AGAIN, UserError
from nclib.explorer import page, spaces
from nclib.explorer.spaces import ALONE, Space, Spaces
from nclib.explorer.whole_catalogue import WholeCatalogue
from nclib.report import documents, shown_codes, titles
from nclib.store import integrity, runs
from nclib.system import files, outputs
from nclib.workbook import run_json

_TITLE = "NoteContrast explorer of one model"  # by which the command knows a page of its own
_SEED = 7


def write(model: Path, out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out}: give a name that ends in .html")
    outputs.require_outside(out, model.expanduser())
    outputs.require_own(out, [], lambda path: f"<title>{_TITLE}</title>".encode() in path.read_bytes()[:4096])
    body = WholeCatalogue().fragment() if pretrained.is_named(model) else _fragment(model.expanduser())
    with outputs.locked(out), files.replacing(out.resolve()) as draft:
        draft.write_text(documents.page(_TITLE, body), encoding="utf-8")


def _fragment(folder: Path) -> str:
    # The shipped model's page need not wait for torch.
    from nclib.evaluation import alignment
    from nclib.models import checkpoints, devices
    from nclib.models.dual_encoder import DualEncoder

    if (folder / "notecontrast_8k").is_dir():
        raise UserError(
            f"{folder} is a whole run; give one stage of it, such as {folder / 'notecontrast_8k'}"
        )
    stage = checkpoints.read_record(folder, None)["stage"]
    integrity.verify(folder)
    model = checkpoints.load(folder)
    if not isinstance(model, DualEncoder):
        raise UserError(f"{folder} holds {stage}; give an aligned model, such as notecontrast_8k")
    vocabulary, compute = model.codes.vocabulary, params.Compute()
    shown, origin = _may_be_shown(vocabulary.codes, folder)
    codes = sorted(np.random.default_rng(_SEED).permutation(shown)[: page.MOST_CODES].tolist())
    limits = params.Descriptions().max_length, compute.token_budget
    texts, singles = alignment.vectors(devices.place(model, compute), codes, *limits)
    text_map, code_map, _ = alignment.maps(texts, singles, params.Embeddings().neighbours, _SEED)
    sides = {(ALONE, "code"): Space(singles, code_map), (ALONE, "text"): Space(texts, text_map)}
    found = Spaces(spaces.describe(codes, vocabulary.system), sides, vocabulary.system).aligned()
    sample = f"; a sample of its {len(shown):,} codes" if len(codes) < len(shown) else ""
    return page.fragment(found, titles.title_of(stage) + origin + sample, about=silver.notice(folder))


def _may_be_shown(codes: list[str], folder: Path) -> tuple[list[str], str]:
    """Return the codes that the page may have, and what its title says of the data."""
    around = runs.around(folder.resolve())
    run = run_json.read(around) if around else None
    manifest = integrity.read_manifest(folder, COPY_AGAIN)
    if run is None:
        if around:
            raise UserError(
                f"{around} is of an earlier release; first: notecontrast run {around / runs.SAVED}"
            )
        if manifest.get("closed"):
            raise UserError(
                f"{folder} trained on closed data, and only its run can tell which codes enough patients "
                "have; give the stage inside its run's folder"
            )
        return codes, ""
    variant = folder.resolve().parent.name if folder.resolve().parents[1].name == runs.VARIANTS else ""
    run = run.variants.get(variant, run)
    if not (shown := shown_codes.among(codes, run)):
        raise UserError(shown_codes.TOO_FEW)
    return shown, f" ({titles.data_name(run)})" + ("" if run.params.data.open else f"; {shown_codes.WHICH}")
