"""Drawing and the report, on the folder that release 0.3 left of its `smoke` run."""

import json
import os
import shutil
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import browser
import nbformat
import pandas as pd
import pytest
from conftest import NOTEBOOKS, run_cells, run_in_process
from drawn_spaces import random_spaces
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.text import Text
from PIL import Image
from prose import without_numbers

from nclib.cli import main
from nclib.coder import model_card
from nclib.coder.note_coder import NoteCoder
from nclib.params import profiles
from nclib.report import captions, findings, paper_figures, report_page
from nclib.report.paper_tables import Results
from nclib.run import jobs
from nclib.workbook import Workbook, notices

pytestmark = pytest.mark.slow

QUICK = ["style.formats=png", "style.dpi=50"]
BLEND = "notecontrast_8k_icd_mixed"


def opened(out, *settings):
    return Workbook(profiles.load(out / "params.yaml", settings, out))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The run with its results made again, as they must be, and with its report."""
    out = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "0.3.zip", out)
    profiles.save(opened(out, *QUICK).params, out / "params.yaml")
    run_cells("08_results", params_path=out / "params.yaml")
    report_page.write(opened(out))
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def manifests(out):
    return {path: path.read_bytes() for path in out.rglob("manifest.json")}


def test_run_redraws_everything_in_a_new_style_and_computes_nothing(out, capsys):
    (out / "notebooks").mkdir(exist_ok=True)
    for job in jobs.plan(book := opened(out)).values():
        job.executed.touch()
    random_spaces(20).write(book.explorer.start())
    book.explorer.finish()
    before, done = manifests(out), [stage.title for stage in book.stages() if stage.done]
    style = ["width=3.5", "digits=1", "columns=map_unseen,micro_f1", "names.tfidf=B&W", "names.tfdf=Typo"]
    style.append("data_name=Our ward")
    settings = [part for key in [*style, "formats=svg", "titles=false"] for part in ("--set", f"style.{key}")]
    with (
        patch("nclib.evaluation.comparisons.resampled_notes", side_effect=AssertionError),
        patch("nclib.evaluation.alignment.maps", side_effect=AssertionError),
    ):
        assert main(["run", str(out / "params.yaml"), "--until", "08", *settings]) == 0
    printed = capsys.readouterr().out
    assert (
        "to run" not in printed and "style.names.tfdf: no row has this name; did you mean tfidf?" in printed
    )
    assert manifests(out) == before and [stage.title for stage in opened(out).stages() if stage.done] == done
    assert not [*out.glob("[!.]*/**/[!.]*.png"), *out.glob("[!.]*/**/*.pdf")]
    for name in ("results/figures/models", "embeddings/figure2", "figures/curves_top50"):
        text = (out / f"{name}.svg").read_text()
        assert 'width="252pt"' in text and "Simulated data" in text
    rows = pd.read_csv(out / "results/metrics.csv").query("split == 'test' and model == 'tfidf'")
    f1 = 100 * rows.query("task == 'top50' and metric == 'micro_f1'")["value"].mean()
    head, *lines = (out / "results/tables/tabular/table_1.tex").read_text().split(r"\midrule")
    assert "Model & Micro F1 " in head and r"B\&W & " in lines[0] and f"{f1:.1f}" in lines[0]
    assert "MAP, unseen" in (out / "results/tables/table_3.md").read_text()
    pictures = paper_figures.refresh(opened(out))
    assert (out / "report.html").read_text().count('src="data:image/png') == len(pictures) > 0
    for name in ("report.html", "explorer/explorer.html"):
        text = (out / name).read_text()
        assert '{"title":"Our ward, with simulated data"' in text and book.data_name not in text


def test_a_folder_with_no_record_loses_its_stale_figure_and_keeps_the_users_own(out):
    (out / "embeddings/.drawn.json").unlink()
    for name in ("figure2.pdf", "figure2.svg", "mine.pdf"):
        (out / "embeddings" / name).write_text("earlier")
    report_page.write(opened(out))
    assert {path.name for path in out.glob("embeddings/*.[ps][dv][fg]")} == {"figure2.svg", "mine.pdf"}


def test_the_findings(finished, snapshot):
    found = findings.of_run(opened(finished))
    assert without_numbers("\n".join(map(findings.markdown, found))) == snapshot


def test_the_captions(finished, snapshot):
    results = Results(opened(finished))
    said = {table.name: f"{table.caption} {table.note}" for table in results.tables()}
    for name, task in results.tasks.items():
        said[f"{name} in the terminal"] = captions.for_terminal(results.run, task)
    for name, picture in paper_figures.refresh(results.run).items():
        said[f"figure {name}"] = picture.caption
    assert {name: without_numbers(text) for name, text in said.items()} == snapshot


def test_the_model_card(finished, snapshot):
    book = opened(finished)
    card = model_card.text(book, NoteCoder.load(book.coder.folder), "first_stage")
    assert without_numbers(card) == snapshot


def test_only_what_is_missing_is_drawn_again_and_an_edited_table_is_left_alone(out):
    (table := out / "results/tables/table_1.tex").write_text("my own")
    (out / "results/tables/table_3.html").write_text("<p>my third</p>")
    with patch("nclib.report.figures.save", side_effect=AssertionError):
        assert "<p>my third</p>" in report_page.write(opened(out)).read_text()
    (out / "embeddings/figure2.png").unlink()
    report_page.write(opened(out))
    assert (out / "embeddings/figure2.png").exists() and table.read_text() == "my own"


def test_an_edited_drawing_cell_rewrites_its_file_and_no_result_is_called_stale(out, tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOKS / "08_results.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "save_results" in cell.source]
    edit = 'plots = {"models": plots["models"]}\nplots["models"].figure.set_figheight(9)\n'
    cell.source = cell.source.replace("drawn = ", edit + "drawn = ")
    nbformat.write(notebook, tmp_path / "08_results.ipynb")
    monkeypatch.setenv(profiles.NOTEBOOKS, str(tmp_path))
    before = manifests(out)
    run_cells("08_results", tmp_path, params_path=out / "params.yaml")
    report_page.write(book := opened(out))
    assert Image.open(out / "results/figures/models.png").size == (315, 450)
    assert manifests(out) == before and not book.of_older_code() and not list(notices.older_code(book))


def test_a_run_that_cannot_be_written_to_still_shows_its_figures(out, monkeypatch):
    book, before = opened(out), (out / "embeddings/figure2.png").stat()
    monkeypatch.setattr(os, "access", lambda *_: False)
    plots = paper_figures.embedding_plots(book)
    assert paper_figures.embedding_drawings(book).save(plots) == {"figure2": plots["figure2"].figure}
    assert (out / "embeddings/figure2.png").stat().st_mtime_ns == before.st_mtime_ns


def texts_as_drawn(figure):
    """Return each piece of text that reaches the page, with its size in points and its box."""
    found = {}

    def record(self, gc, x, y, text, font, angle, ismath=False, mtext=None):
        found[len(found)] = text, font.get_size_in_points(), drawing[-1]

    def draw(self, renderer):
        drawing.append(self)
        plain(self, renderer)

    drawing, plain = [], Text.draw
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    with patch.object(RendererAgg, "draw_text", record), patch.object(Text, "draw", draw):
        figure.draw(canvas.get_renderer())
    sizes = {artist: size for _, size, artist in found.values()}
    return [(artist.get_text(), size, Text.get_window_extent(artist)) for artist, size in sizes.items()]


@pytest.mark.parametrize("width", [3.0, 6.3])
def test_at_a_papers_widths_text_is_7_points_or_more_and_stays_inside_and_apart(finished, width):
    name = "A model with a very long name, $1 or $2"
    book = opened(finished, f"style.width={width}", f"style.names.notecontrast_8k={name}")
    plots = paper_figures.result_plots(Results(book)) | paper_figures.embedding_plots(book)
    plots |= paper_figures.curve_plots(book)
    assert plots.keys() >= {"models", "differences", "by_chapter", "figure1", "figure2", "curves_top50"}
    for name, (figure, caption) in plots.items():
        texts, page = texts_as_drawn(figure), figure.bbox.padded(1)
        assert figure.get_figwidth() == (6.3 if name == "figure1" else width) and figure.get_figheight() < 8.5
        assert min(size for _, size, _ in texts) >= 7, name
        assert [text for text, _, box in texts if not all(page.contains(*xy) for xy in box.corners())] == []
        boxes = [(text, box.padded(-0.5)) for text, _, box in texts]
        assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == [], name
        assert not [text for text, *_ in texts if "_" in text] and (
            "simulated" in caption or name == "figure1"
        )


def test_a_blend_is_shown_only_if_its_reranker_has_a_weight(out):
    def with_weight(weight):
        [stage] = [stage for stage in opened(out).scorers("full") if stage.model.name == BLEND]
        manifest = stage.manifest
        manifest["facts"]["mix"]["reranker"] = weight
        (stage.folder / "manifest.json").write_text(json.dumps(manifest))
        results = Results(opened(out))
        shown = {table.name: table for table in results.tables()}
        cells = " ".join(table.cells.to_string() for table in shown.values()) + results.headline()
        return cells, shown["table_3"].note, results.comparison.style.names[BLEND]

    cells, note, name = with_weight(0)
    assert "blended" not in cells and BLEND not in cells and "so it has no row" in note
    assert name == "Retriever (no re-ranker kept)"  # in the tables of variants and of `compare`
    cells, note, name = with_weight(0.5)
    assert "blended" in cells and BLEND in cells and "Blending" not in note and "NoteContrast" in name


def test_an_unfinished_run_says_so_first_and_gives_no_score(out):
    shutil.rmtree(out / "notecontrast_8k")
    found = findings.of_run(book := opened(out))
    assert [topic for topic, _ in found] == ["Not finished", "Data", "Limits"]
    assert "the next is notecontrast_8k. There are no scores yet." in found[0].text
    assert "Table 1" not in report_page.write(book).read_text()


def test_the_first_screen_says_who_won_and_the_tables_mark_the_best(finished):
    rows = pd.read_csv(finished / "results/metrics.csv").query("split == 'test' and metric == 'micro_f1'")
    best = 100 * rows[rows["task"] == "top50"].groupby("model")["value"].mean().max()
    with browser.opened((finished / "report.html").as_uri()) as page:
        page.set_viewport_size({"width": 1280, "height": 720})
        said, last = page.inner_text("#result"), page.locator("#result > p").last.bounding_box()
        assert last["y"] + last["height"] < 720
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        for words in (f"micro F1 of {best:.2f}%", "95% interval", "Pretraining", "say nothing of real notes"):
            assert words in said
        assert f"{best:.2f}" in page.locator("#table_1 td:nth-child(5) b").all_inner_texts()
        assert "consecutive tokens" in page.inner_text("#table_1 + .terms")  # what "span" is
        assert page.locator("#audit figure").count() == page.content().count("test patients checked") == 1
        links = page.locator("nav a").all_inner_texts()
        assert links == page.locator("section > h2").all_inner_texts() and links[-1] == "What ran"
        page.click("nav >> text=Scores")
        assert 0 <= page.locator("#table_1").bounding_box()["y"] < 200


def test_a_run_of_one_model_has_a_report_before_it_starts_and_when_it_ends(tmp_path):
    settings = ["tasks=full", "retriever.method=ridge", "matching.start=backbone", "rerank.models=[]", *QUICK]
    book = Workbook(profiles.load("smoke", settings, tmp_path))
    assert "is not prepared yet" in report_page.write(book).read_text()
    run_in_process("smoke", tmp_path, *settings)
    # The notebook read the saved params, and `run` has the profile's: the figures must count as current.
    with patch.object(paper_figures, "result_plots", side_effect=AssertionError):
        text = report_page.write(Workbook(book.params)).read_text()
    assert "the only model is Retriever" in text and "says nothing of pretraining" in text
    assert "Differences between" not in text and "Not finished" not in text
