"""The finished coder's pace: random weights and name vectors, the real catalogue, and made-up notes."""

import re
from time import perf_counter

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from transformers import BertConfig, BertTokenizer

from nclib.coder.calibration import Calibrator
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import NoteCoder, Settings
from nclib.coder.signals import Signals
from nclib.models import devices
from nclib.models.encoders import NoteEncoder
from nclib.params import Compute
from nclib.speed.ours import Shape

SYSTEM_EXAMPLE = "icd10cm:I10"  # its code system decides which catalogue is built
WORDS = 500
SENTENCE = 20
WHOLE_UP_TO = 8  # letters. A longer word is two tokens, which gives about 1.4 tokens a word.


def run(shape: Shape, compute: Compute, seconds: float) -> dict[str, float | str]:
    seen = pd.DataFrame({"description": ["example"], "training_notes": [1]}, [SYSTEM_EXAMPLE])
    catalogue = Catalogue.build(seen)
    rng = np.random.default_rng(0)
    words = np.array(re.findall("[a-z]+", " ".join(catalogue.names)), object)
    pieces = {piece for word in set(words) for piece in (word[:WHOLE_UP_TO], f"##{word[WHOLE_UP_TO:]}")}
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *sorted(pieces)]
    tokenizer = BertTokenizer(vocab={token: place for place, token in enumerate(tokens)})
    encoder = NoteEncoder(BertConfig(**shape.config(512, len(tokens))), tokenizer, "dense")
    matcher = devices.place(SpanMatcher(encoder), compute)
    vectors = F.normalize(torch.randn(len(catalogue.names), encoder.width, device=encoder.device))
    coder = NoteCoder(Signals(Index(matcher, catalogue, vectors)), Calibrator(), Settings(0.5, 300, True))
    coder.signals.warm_up()

    times: list[float] = []
    token_count = 0
    while len(times) < 2 or sum(times) < seconds:
        note = " ".join(" ".join(drawn) + "." for drawn in rng.choice(words, (WORDS // SENTENCE, SENTENCE)))
        began = perf_counter()
        coder.code(note, top=15)
        times.append(perf_counter() - began)
        token_count += len(encoder.token_ids(note))
    return {
        "items_per_s": len(times) / sum(times),
        "tokens_per_s": token_count / sum(times),
        "first_item_s": times[0],
        "model": shape.size.shape,
    }
