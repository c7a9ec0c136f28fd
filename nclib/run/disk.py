"""How much disk the stages that are left will take, for the plan. Nearly all of it is weights."""

import shutil

from nclib.data import sources
from nclib.models import backbones
from nclib.run import clean
from nclib.speed.workloads import CODES
from nclib.stages import Stage
from nclib.workbook import Workbook

_BYTES = 4  # of a weight
_SAVE_COPIES = 8  # a resume save is four times the weights, and the next is written beside it
_NAMES = 60_000  # in a whole catalogue; a vector of half the precision is kept for each


def _encoder(layers: int, width: int, rows: int) -> int:
    """Return the bytes of a transformer with so many rows of embeddings."""
    return _BYTES * width * (12 * layers * width + rows)


def kept(workbook: Workbook, stage: Stage) -> int:
    """Return about how many bytes a stage keeps."""
    owner = workbook.variants.get(stage.variant, workbook)
    params, training = owner.params, stage.training
    if stage in (owner.data, owner.tokens):  # each is about as large as a compressed source
        return sum(path.stat().st_size for path in sources.files(params.data))
    codes = _encoder(params.code_encoder.layers, params.code_encoder.width, CODES)
    if training and training.examples == "histories":
        return codes
    tuned = (each.stage for each in owner.finetunings(stage.seed)) if stage.seed in params.seeds else ()
    if not (training or stage in (owner.backbone, owner.coder) or stage in tuned):
        return 0
    config = backbones.load_config(params.backbone)
    positions = (training and training.max_length) or params.note_lm.max_length
    notes = _encoder(config.num_hidden_layers, config.hidden_size, config.vocab_size + positions)
    names = _NAMES * config.hidden_size * _BYTES // 2
    if stage is owner.coder:
        return names + notes * (1 + bool(params.rerank.models))
    beside = {"pairs": codes, "descriptions": codes, "spans": names}
    return notes + (beside.get(training.examples, 0) if training else 0)


def in_words(workbook: Workbook, stages: list[Stage]) -> str:
    """Say what the stages keep and what they need at the most, with a warning if that is not free."""
    sizes = [kept(workbook, stage) for stage in stages]
    trained = [size for size, stage in zip(sizes, stages, strict=True) if stage.trains]
    most, out = sum(sizes) + _SAVE_COPIES * max(trained, default=0), workbook.params.out
    free = shutil.disk_usage(next(folder for folder in (out, *out.parents) if folder.exists())).free
    keeps, needs, has = map(clean.in_words, (sum(sizes), most, free))
    line = f"Disk: these stages keep about {keeps}, and need up to {needs} while they train; {has} is free."
    warning = "\nwarning: that is too little. Make room, give --out on another disk, or run fewer seeds."
    return line + warning * (most > free)
