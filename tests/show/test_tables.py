import shutil
import subprocess

import pandas as pd
import pytest

from nclib.evaluation import results
from nclib.show import tables
from nclib.show.tables import Table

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


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
def test_the_latex_compiles_and_text_stays_text(tmp_path):
    wide = Table("wide", "Wide", pd.DataFrame({f"column {n}": ["−1.00"] * 25 for n in range(30)}))
    tables.write(tmp_path, [hostile_table(), *[wide] * 20])
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    log = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL
    ).stdout
    text = subprocess.check_output(["pdftotext", "tables.pdf", "-"], cwd=tmp_path, text=True)
    assert b"Overfull" not in log
    for part in [
        "Table 3: [50%]",
        "Table 9: Wide",
        r"\input{x} \end{tabular}",
        "*a* | <b>",
        "--",
        "1.0 ± 0.1",
    ]:
        assert part in text
