"""The CUDA path, on a card that the CPU plays."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import (
    CODE_SIZE,
    CODES,
    brief_calibrator,
    random_note,
    run_cells,
    run_in_process,
    schedule,
    tiny_notes,
)
from drawn_spaces import without_umap
from stand_in_card import CARD, NAME, WrongDevice, stand_in_card

from nclib.coder import coders
from nclib.coder.note_coder import NoteCoder
from nclib.data.sequences import Vocabulary
from nclib.embed.embedding import NoteContrast
from nclib.models import devices
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.models.fast import flash
from nclib.params import Compute
from nclib.pretrained.objective import FindingCodes, Pool
from nclib.train import loop

# Each is given the same three numbers, on the card and on the host.
MISTAKES = {
    "mixed devices": lambda card, host: card + host,
    "a view of the card's": lambda card, host: card[None].T @ host[None],
    "a keyword": lambda card, host: card.clamp(max=host),
    "a new tensor with no device": lambda card, host: card * torch.arange(3),
    "a layer left behind": lambda card, host: torch.nn.Linear(3, 1)(card),
    "a stacked scalar": lambda card, host: torch.stack([card.sum(), host.sum()]),
    "a sum kept on the host": lambda card, host: host.sum().add_(card.sum()),
    "numpy": lambda card, host: card.detach().numpy(),
    "asarray": lambda card, host: np.asarray(card),
    "pinning": lambda card, host: card.pin_memory(),
    "index_select": lambda card, host: card.index_select(0, host.long()),
    "embedding": lambda card, host: F.embedding(host.long(), card[:, None]),
    "the card's index": lambda card, host: host[card.long()],
    "the host's values": lambda card, host: card.__setitem__([0, 1, 2], host),
    "a generator that fills": lambda card, host: card.normal_(generator=torch.Generator()),
    "a generator that makes": lambda card, host: torch.rand(3, device=CARD, generator=torch.Generator()),
}
ALLOWED = {
    "a scalar": lambda card, host: host.sum() * card,
    "the host's index": lambda card, host: card[host.long()],
    "the host's mask": lambda card, host: card[host > 0],
    "an array as index": lambda card, host: card[np.array([2, 0])],
    "a copy": lambda card, host: card.copy_(host),
    "a move": lambda card, host: card + host.cuda() + host.to(card) + torch.as_tensor(host, device=CARD),
    "an upload": lambda card, host: devices.upload(host.numpy(), card.device),
    "a moved layer": lambda card, host: torch.nn.Linear(3, 1).to(CARD)(card),
    "a new tensor": lambda card, host: card.new_ones(3) + torch.ones(3, device=card.device),
    "the way back": lambda card, host: card + (card.cpu() + host).numpy().sum(),
}
CHEAP = [
    "seeds=[7]",
    "compute.workers=0",
    "compute.compile=false",
    "embeddings.codes=20",
    "finetune.models=[notecontrast_8k_icd]",
]
NOTE = "Assessment: hypertension and type 2 diabetes. No pneumonia."


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_card_refuses_what_cuda_refuses(mistake):
    with stand_in_card(), pytest.raises(WrongDevice):
        MISTAKES[mistake](torch.arange(3.0, device=CARD), torch.arange(3.0))


@pytest.mark.parametrize("use", ALLOWED)
def test_the_card_allows_what_cuda_allows(use):
    with stand_in_card():
        host = torch.arange(3.0)
        assert ALLOWED[use](host.to(CARD), host).device == CARD and host.is_cpu


def test_gradients_are_on_the_card_and_the_card_goes_away():
    with stand_in_card():
        layer = devices.place(torch.nn.Linear(3, 1), Compute())
        with devices.mixed_precision(Compute(), CARD):
            output = layer(torch.ones(3, device=CARD))
        output.backward()
        assert output.dtype == torch.bfloat16 and layer.weight.grad.device == CARD
    assert layer.weight.is_cpu and not devices.gpus(Compute())


def texts_find_their_codes():
    vocabulary = Vocabulary(CODES[:6], others=CODES[6:])
    codes = CodeEncoder.fresh(vocabulary, CODE_SIZE, F.normalize(torch.randn(24, 32)))
    model = devices.place(DualEncoder(tiny_notes(), codes), Compute(workers=0, compile=False))
    model.choose({"pooling": "mean"})
    texts = [random_note(model.notes, 8, seed) for seed in range(6)]
    pool = Pool(texts, [vocabulary.encounter([code]) for code in CODES], range(6), 4)
    return loop.fit(FindingCodes(model, [pool], 3, 2, 999), schedule(3, 4), 0)


def test_training_reaches_the_flash_kernel_and_a_forgotten_upload_there_is_caught():
    on_the_host = patch.object(flash, "upload", lambda array, device: torch.from_numpy(array))
    with stand_in_card(), on_the_host, pytest.raises(WrongDevice, match="_flash_attention_forward"):
        texts_find_their_codes()


@pytest.mark.slow
def test_a_run_and_the_uses_of_its_models_keep_each_tensor_on_its_device(tmp_path, flash_on_the_cpu):
    with stand_in_card(), brief_calibrator(), without_umap(), patch("nclib.report.figures.save"):
        workbook = run_in_process("smoke", tmp_path, *CHEAP)
        run_cells("00_overview", params_path=tmp_path / "params.yaml")  # it makes no stage
        assert all(stage.done for stage in workbook.stages())
        assert {stage.facts["device"] for stage in workbook.stages() if "device" in stage.facts} == {NAME}

        assert NoteCoder.load(tmp_path / "coder").code(NOTE, top=3)
        for task in workbook.params.tasks:
            assert coders.load(tmp_path / task / "notecontrast_8k_icd" / "seed_7").code(NOTE, top=3)

        model = NoteContrast.load(tmp_path / "notecontrast_8k_icd")
        assert model.model.notes.device == CARD
        codes = model.model.codes.vocabulary.codes[:2]
        billed = pd.DataFrame({"patient_id": "1", "encounter_id": "1", "date": "2020-01-13", "code": codes})
        tables = (
            model.embed_notes([NOTE]),
            model.embed_codes([*codes, "A00.0"]),
            model.embed_patients(billed, system="icd10cm"),
        )
        assert all(np.isfinite(np.stack(table["vector"])).all() for table in tables)

        assert texts_find_their_codes().facts["device"] == NAME
