"""The model icd10cm, as a user gets it: its vectors, its explorer, the notebooks, a backbone."""

import re
from pathlib import Path

import browser
import numpy as np
import pytest
import torch
from conftest import run_cells
from drawn_spaces import listed, press, search

from nclib import NoteContrast, params, pretrained
from nclib.cli import main
from nclib.explorer.whole_catalogue import WholeCatalogue
from nclib.models import backbones

pytestmark = pytest.mark.slow

WRITTEN = """() => {
    const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
    window.written = [];
    prototype.fillText = function (...given) { written.push(given[0]); fillText.apply(this, given); };
}"""


@pytest.fixture(scope="module")
def model():
    return NoteContrast.load("icd10cm")


def vectors(table):
    return np.stack(table["vector"])


def test_it_takes_at_most_15_mb():
    assert sum(path.stat().st_size for path in pretrained.SHIPPED.glob("*.*")) < 15e6


def test_any_code_has_a_vector_which_is_nearest_to_its_own_words(model):
    codes = model.embed_codes(["I50.22", "m0579", "C50.411", "W61.62XD"])
    texts = [
        "Assessment: her chronic systolic heart failure is stable on furosemide.",
        "seropositive RA of many joints",
        "Biopsy shows a cancer in the upper outer quadrant of the right breast.",
        "struck by a duck, seen again",
    ]
    cosines = vectors(model.embed_notes(texts)) @ vectors(codes).T
    assert cosines.argmax(1).tolist() == [0, 1, 2, 3] and set(codes["made_from"]) == {"code", "name"}


def test_a_profile_starts_from_its_note_encoder(model):
    encoder, has_head = backbones.load(params.Backbone(name="icd10cm", attention="dense"))
    pack = encoder.pack([encoder.tokenize("Known CHF.")])
    torch.testing.assert_close(encoder.eval()(pack), model.model.notes(pack))
    assert not has_head


def test_the_notebooks_work_on_it_with_no_run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_cells("09_embeddings", params_path="icd10cm")
    for side in ("code space", "text space"):
        assert "J18.9" in set(names["near_codes"][side]["code"]), side
    live = names["live"]
    place = live.spaces.codes["code"].tolist().index("I10")
    near = live.near_code(place, 10, "model", False)["code"]
    ours = vectors(model.embed_codes(["I10", *live.spaces.codes["code"][near.places]]))
    np.testing.assert_allclose(near.cosines, ours[1:] @ ours[0], atol=0.01)
    assert run_cells("13_use_embeddings", params_path="icd10cm")["near_codes"].index.str.startswith("I").all()
    assert not list(tmp_path.iterdir())


def test_the_page_has_every_code_finds_what_clinicians_type_and_names_finer_things_as_it_zooms(tmp_path):
    path = tmp_path / "all.html"
    assert main(["explore", "icd10cm", "--out", str(path)]) == 0
    with browser.opened(path.as_uri()) as page:
        browser.settled(page)
        assert f"{len(WholeCatalogue().spaces.codes):,} codes" in page.inner_text(".nc-status")
        firsts = {
            "HTN": "I10",
            "hypertension": "I10",
            "heart attack": "I21.9",
            "anaemia": "D64.9",
            "COPD": "J44.9",
        }
        firsts |= {
            "ALS": "G12.21",
            "flu": "J11.1",
            "cancer": "C80.1",
            "sarcoidosis": "D86.9",
            "i50.22": "I50.22",
        }
        assert {query: search(page, query)[0].split()[0] for query in firsts} == firsts
        assert not [
            row for query in ("ALS", "flu") for row in search(page, query) if "Bell" in row or "reflux" in row
        ]

        def labels_after(*buttons):
            for button in buttons:
                page.evaluate("written.length = 0")
                press(page, button)
            return " | ".join(page.evaluate("written"))

        page.evaluate(WRITTEN)
        assert "Circulatory" in labels_after("Clear")
        page.get_by_label("Chapter", exact=True).select_option("IX")
        assert "heart disease" in (blocks := labels_after(*["Zoom in"] * 3)) and "Circulatory" not in blocks
        search(page, "I50.22", "Enter")
        assert "I50.2" in listed(page, "code")[1][0] and "I50.3" in labels_after(
            "Zoom to its nearest", "Zoom out"
        )
    path.with_name("mine.html").write_text("<p>mine</p>")
    assert main(["explore", "icd10cm", "--out", str(path.with_name("mine.html"))]) == 1


def test_the_readmes_examples_give_what_it_says(tmp_path, monkeypatch, capsys):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    note, answers = re.findall("```text\n(.*?)```", readme, re.S)
    monkeypatch.chdir(tmp_path)
    Path("note.txt").write_text(note)
    assert main(["code", "icd10cm", "note.txt"]) == 0
    codes = re.compile(r"\d{3}  (\S+)")
    assert set(codes.findall(capsys.readouterr().out)) == set(codes.findall(answers)) > {"J18.9"}
    names = {}
    exec(re.findall("```python(.*?)```", readme, re.S)[0], names)
    assert names["codes"]["vector"].map(names["note"].dot).argmax() == 0
