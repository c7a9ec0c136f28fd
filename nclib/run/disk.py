"""How much disk the stages that are left will take, for the plan. Nearly all of it is weights."""

import shutil

from nclib.intake import sources
from nclib.models import backbones
from nclib.run import clean
from nclib.speed.workloads import CODES
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage

_BYTES = 4  # of a weight
_SAVE_COPIES = 8  # a resume save is four times the weights, and the next is written beside it
_NAMES = 60_000  # in a full catalogue; a vector of half the precision is kept for each
_WITH_AN_ENCODER = ("backbone", "finetune", "span_finetune", "rerank", "coder")  # even if they train none


def _encoder(layers: int, width: int, rows: int) -> int:
    """Return the bytes of a transformer with so many rows of embeddings."""
    return _BYTES * width * (12 * layers * width + rows)


def kept(run: Run, stage: Stage) -> int:
    """Return about how many bytes a stage keeps."""
    owner = run.variants.get(stage.variant, run)
    params, training = owner.params, stage.training
    if stage.kind == "tokens" and owner.data.done:  # the source may be gone
        return sum(path.stat().st_size for path in owner.data.folder.glob("notes*"))
    if stage.kind in ("data", "tokens"):  # each is about as large as a compressed source
        return sum(path.stat().st_size for path in sources.files(params.data))
    codes = _encoder(params.code_encoder.layers, params.code_encoder.width, CODES)
    if training and training.examples == "histories":
        return codes
    if stage.grid == "choice" or not (training or stage.kind in _WITH_AN_ENCODER):
        return 0
    config = backbones.load_config(params.backbone)
    positions = (training and training.max_length) or params.note_lm.max_length
    notes = _encoder(config.num_hidden_layers, config.hidden_size, config.vocab_size + positions)
    names = _NAMES * config.hidden_size * _BYTES // 2
    if stage.kind == "coder":
        return names + (2 * notes if params.rerank.models else notes)
    beside = {"pairs": codes, "descriptions": codes, "names": codes, "spans": names}
    return notes + (beside.get(training.examples, 0) if training else 0)


def in_words(run: Run, stages: list[Stage]) -> str:
    """Say what the stages keep and what they need at the most, with a warning if that is not free."""
    sizes = [kept(run, stage) for stage in stages]
    trained = [size for size, stage in zip(sizes, stages, strict=True) if stage.trains]
    most, out = sum(sizes) + _SAVE_COPIES * max(trained, default=0), run.params.out
    free = shutil.disk_usage(next(folder for folder in (out, *out.parents) if folder.exists())).free
    keeps, needs, has = map(clean.in_words, (sum(sizes), most, free))
    line = f"Disk: these stages keep about {keeps}, and need up to {needs} while they train; {has} is free."
    if most > free:
        line += "\nwarning: that is too little. Make room, give --out on another disk, or run fewer seeds."
    return line
