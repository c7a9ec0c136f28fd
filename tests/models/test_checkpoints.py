import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import CODE_SIZE, CODES, random_note, tiny_codes, tiny_dual, tiny_notes, with_test_helpers
from safetensors.torch import load_file, save_file

from nclib.data.sequences import Vocabulary
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker


@torch.no_grad()
def outputs(model):
    model.eval()
    if isinstance(model, CodeEncoder):
        return model.vocabulary_logits(model(model.pack([model.vocabulary.encounter(CODES[3:6])])))
    if isinstance(model, NoteEncoder):
        return model.vocabulary_logits(model(model.pack([model.tokenize("No fever. " * 200)])))
    if isinstance(model, DualEncoder):
        notes = model.note_vectors([random_note(model.notes, 900)], 1000)
        return model.scale * notes @ model.code_vectors([model.codes.vocabulary.encounter(CODES[:2])], 1000).T
    if isinstance(model, Reranker):
        return model(model.encoder.tokenize("Cough, no fever."), ["Fever of any kind", "Cough", "Edema"])
    return model([model.encoder.tokenize("Cough, no fever.")])


def save_outputs(folder):
    stages = [path for path in Path(folder).iterdir() if path.is_dir()]
    save_file({path.name: outputs(checkpoints.load(path, path.name)) for path in stages}, f"{folder}/outputs")


@pytest.mark.slow
def test_every_kind_of_model_is_the_same_in_a_new_process(tmp_path):
    models = {
        "codes": tiny_codes(),
        "notes": tiny_notes(1024),
        "dual": tiny_dual(max_length=1024, attention="dense"),
        "span": PromptHead(tiny_notes(), ["Fever", "Cough"], "linear", 2),
        "verbaliser": PromptHead(tiny_notes(), ["Fever", "Cough"], "verbaliser"),
        "reranker": Reranker(tiny_notes(), "linear", slots=2, name_words=3),
    }
    for name, model in models.items():
        for parameter in model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        checkpoints.save(model, tmp_path / name, name)
    script = "import sys, test_checkpoints; test_checkpoints.save_outputs(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        cwd=Path(__file__).parent,
        env=with_test_helpers(),
        check=True,
    )
    expected = {name: outputs(model) for name, model in models.items()}
    torch.testing.assert_close(load_file(tmp_path / "outputs"), expected)


def test_equal_models_are_equal_bytes(tmp_path):
    def saved(model):
        checkpoints.save(model, tmp_path, "dual")
        return (tmp_path / "model.safetensors").read_bytes()

    assert len({saved(tiny_dual()) for _ in range(4)}) == 1


def test_a_checkpoint_records_its_stage_labels_and_threshold(tmp_path):
    model = PromptHead(tiny_notes(), ["Fever", "Cough"], "linear")
    checkpoints.save(model, tmp_path, "notelm_4k", ["icd10cm:R50.9", "icd10cm:R05"], -0.25)
    record = checkpoints.read_record(tmp_path, "notelm_4k")
    assert (record["labels"], record["threshold"]) == (["icd10cm:R50.9", "icd10cm:R05"], -0.25)


def test_a_wrong_missing_or_damaged_checkpoint_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="no readable checkpoint of notelm_4k"):
        checkpoints.load(tmp_path, "notelm_4k")
    checkpoints.save(tiny_notes(), tmp_path, "notelm_4k")
    with pytest.raises(UserError, match="of notelm_4k, not of notecontrast_4k"):
        checkpoints.load(tmp_path, "notecontrast_4k")

    weights = tmp_path / "model.safetensors"
    one_short = dict(list(load_file(weights).items())[1:])
    for damage in (
        lambda: save_file(one_short, weights),
        lambda: weights.write_bytes(b"cut"),
        weights.unlink,
    ):
        damage()
        with pytest.raises(UserError, match=r"model\.safetensors"):
            checkpoints.load(tmp_path, "notelm_4k")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "checkpoint.json").write_text(json.dumps({"format": checkpoints.FORMAT + 1}))
    with pytest.raises(UserError, match="upgrade"):
        checkpoints.load(tmp_path, "notelm_4k")


def test_with_ancestors_a_code_starts_like_its_relatives_and_reloads(tmp_path):
    torch.manual_seed(0)
    vocabulary = Vocabulary([*CODES, "S72.001A", "S72.002A", "T81.4"])
    size = CODE_SIZE.model_copy(update={"ancestors": True, "width": 256})
    encoder = CodeEncoder.fresh(vocabulary, size)
    states = encoder(encoder.pack([vocabulary.encounter([code]) for code in vocabulary.codes[-3:]]))[1::3]
    near, far = torch.cosine_similarity(states[:1], states[1:])
    assert near > far + 0.15
    checkpoints.require_storable(encoder)
    checkpoints.save(encoder, tmp_path, "code_encoder")
    assert outputs(checkpoints.load(tmp_path, "code_encoder")).equal(outputs(encoder))
