import re
import shutil
import subprocess
from html import unescape
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from nclib.evaluation import metrics as measures
from nclib.evaluation import results
from nclib.params import Style, style
from nclib.report import latex, tables
from nclib.report.tables import Table

HOSTILE = [
    "[50%] a_b & #1 $x^2$ {~}",
    r"\input{x} \end{tabular}",
    "*a* | <b> `c` _d_",
    'Zoë "q" -- 模型\nnext',
]


def test_mean_and_sample_sd_over_seeds_in_the_order_of_the_file():
    rows = [("z", 1, "test", 0.5), ("z", 2, "test", 0.7), ("z", 1, "dev", 0.9), ("a", 1, "test", 0.25)]
    metrics = pd.DataFrame([("top50", *row[:3], "map", row[3]) for row in rows], columns=results.COLUMNS)
    table = tables.summary(metrics, "test", ["map", "map_unseen"])
    assert list(table["map"].items()) == [("z", "0.600 ± 0.141"), ("a", "0.250")]
    assert set(table["map_unseen"]) == {"undefined"}
    assert tables.summary(metrics, "test", ["map"], percent=True)["map"]["z"] == "60.00 ± 14.14"
    assert "| 0.250 " in tables.markdown(Table("name", "caption", table))


def hostile_table():
    return Table(
        "a_name", " ".join(HOSTILE), pd.DataFrame({HOSTILE[0]: HOSTILE, "F1": "1.0 ± 0.1"}), number=3
    )


def test_text_stays_text_in_markdown():
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark").enable("table").parse(tables.markdown(hostile_table()))
    inline = [block.children for block in blocks if block.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    assert [children[0].content for children in inline[3::2]] == [" ".join(text.split()) for text in HOSTILE]


def test_text_stays_text_in_html():
    html = tables.html(hostile_table())
    assert "<b>" not in html and set(HOSTILE) <= set(
        map(unescape, re.findall("<td.*?>(.*?)</td>", html, re.S))
    )


def test_the_best_of_each_group_is_bold_with_its_ties_unless_all_tie():
    cells = pd.DataFrame(
        {
            "Task": ["a", "a", "a", "b", "b"],
            "F1": ["9.50 ± 0.10", "10.25 ± 0.30", "10.25 ± 0.20", "3.00", "3.00"],
            "AUC": ["undefined", "-", "1.00", "4.00", "2.00"],
        }
    )
    table = Table("name", "caption", cells, rule_at="Task", scores=np.s_[1:])
    for text, bold in [
        (tables.markdown(table), r"\*\*(.*?)\*\*"),
        (tables.html(table), "<b>(.*?)</b>"),
        (latex.floating(table), r"\\textbf{(.*?)}"),
    ]:
        assert re.findall(bold, text) == ["10.25", "10.25", "4.00"]
    across = Table("name", "caption", cells, scores=np.s_[1:], across=True)
    assert np.argwhere(across.is_best).tolist() == [[2, 1], [3, 2], [4, 1]]


def test_the_style_can_name_every_metric():
    gold = np.eye(2, dtype=bool)
    assert set(get_args(style.Metric)) == {*measures.evaluate(gold, gold * 1.0, 0.5, gold[0]), "map_rare"}


def random_table(seed, rows, columns):
    rng = np.random.default_rng(seed)
    means = rng.permutation(9000)[: rows * columns].reshape(rows, columns) / 100 + 10  # each once
    spread = " ± 0.12" if seed % 2 else ""
    cells = pd.DataFrame(means).map(lambda mean: f"{mean:.2f}{spread}")
    cells = cells.rename(
        columns=lambda place: ["Macro AUC", "NoteContrast 8k ICD"][seed % 3 // 2] + f" {place}"
    )
    names = ["TF-IDF", "NoteContrast 8k ICD, blended with the retriever", "WMW" * 20, "@lr+rate=0.001"]
    cells.insert(0, "Model", rng.choice(names[: 2 + seed], rows))
    return Table(f"t{seed}", "Wide", cells, scores=np.s_[1:], note="A note.")


@pytest.mark.parametrize("width", [3.0, 6.3])
def test_latex_is_never_scaled_and_a_table_in_parts_has_each_cell_once(width):
    table, chosen = random_table(1, 60, 9), Style(width=width)
    bare, floating = latex.tabular(table, chosen), latex.floating(table, chosen)
    for text in (bare, floating):
        assert sorted(re.findall(r"\d\d\.\d\d(?=}?~)", text)) == sorted(
            cell[:5] for cell in table.cells.iloc[:, 1:].to_numpy().flat
        )
        assert set(re.findall(r"fontsize{(.*?)}", text)) == {"8"} and not re.search("(resize|scale)box", text)
    assert bare.count(r"\begin{tabular}") > 1 and "caption" not in bare and "{table" not in bare
    assert floating.count(r"\label") == floating.count("A note.") == 1 < floating.count(r"\begin{table*}")


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
@pytest.mark.parametrize(("width", "size"), [(3.0, 7), (3.3, 8), (6.3, 8), (6.3, 11)])
def test_the_latex_compiles_within_its_margins_and_text_stays_text(tmp_path, width, size):
    shown = [hostile_table(), *(random_table(seed, 5 + 9 * seed, 3 + 2 * seed) for seed in range(6))]
    tables.write(tmp_path, shown, Style(width=width, font_size=size))
    bare = rf"\noindent\parbox{{{width}in}}{{\noindent\input{{tables/tabular/t1}}}}\end{{document}}"
    (path := tmp_path / "tables.tex").write_text(path.read_text().replace(r"\end{document}", bare))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    log = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL
    ).stdout
    assert b"Overfull \\hbox" not in log and b"too large" not in log
    assert (
        min(map(int, re.findall(rb"/cm[a-z]+(\d+)\.pfb", log.replace(b"\n", b"")))) >= 7
    )  # the fonts' sizes
    text = subprocess.check_output(["pdftotext", "tables.pdf", "-"], cwd=tmp_path, text=True)
    for part in ["Table 3: [50%]", "Table 9: Wide", r"\input{x}", r"\end{tabular}", "<b>", "--", "1.0 ± 0.1"]:
        assert part in text
