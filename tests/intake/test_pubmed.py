"""The format pubmed, on files in NLM's layout that the tests write."""

import gzip
import hashlib
import subprocess
import zipfile
from pathlib import Path

import pytest

from nclib import params
from nclib.data import cohort
from nclib.errors import UserError
from nclib.intake.files import wheels
from nclib.intake.sources import pubmed

MESH = """D1\tLung Diseases\tPulmonary Disease\tC08.381\t
D2\tAsthma\tAsthmas|Bronchial Asthma\tB01.1|C08.381.495|C20.543\t
D3\tRespiratory Tract Diseases\t\tC08\t
D4\tMice\t\tB01.050\t
D5\tDementia\t\tF03.615\t
"""


def article(pmid, headings, abstract="<AbstractText>It was <i>so</i>.</AbstractText>"):
    listed = "".join(f'<MeshHeading><DescriptorName UI="{each}"/></MeshHeading>' for each in headings)
    return (
        f"<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID>"
        f"<Article><ArticleTitle>[Title {pmid}].</ArticleTitle>"
        f"<Abstract>{abstract}</Abstract></Article><MeshHeadingList>{listed}</MeshHeadingList>"
        "<CommentsCorrectionsList><PMID>99</PMID></CommentsCorrectionsList></MedlineCitation></PubmedArticle>"
    )


def baseline(path, *records):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(f"<PubmedArticleSet>{''.join(records)}</PubmedArticleSet>".encode()))
    return path


@pytest.fixture(autouse=True)
def cached_mesh(tmp_path, monkeypatch):
    monkeypatch.setattr(wheels, "user_cache_path", lambda name: tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "mesh_id_label_mappings.tsv").write_text(MESH)


def test_mesh_has_the_diseases_with_their_names_and_parents():
    mesh = pubmed.mesh()
    assert set(mesh.titles) == {"D1", "D2", "D3", "D5"}
    assert (mesh.lineage("D2"), mesh.further_names("D2")) == (
        ["D3", "D1", "D2"],
        ["Asthmas", "Bronchial Asthma"],
    )


def test_several_files_are_read_and_a_later_record_replaces_an_earlier_one(tmp_path):
    parts = '<AbstractText Label="AIM">One.</AbstractText><AbstractText>Two.</AbstractText>'
    first = [article(1, ["D1"]), article(2, ["D2", "D4"], parts), article(3, ["D4"]), article(4, ["D1"], "")]
    baseline(tmp_path / "in" / "n1.xml.gz", *first, article(5, ["D5"]))
    deleted = "<DeleteCitation><PMID>5</PMID></DeleteCitation>"
    baseline(tmp_path / "in" / "n2.xml.gz", article(1, ["D3", "D5"]), deleted)
    cohort.prepare(params.Data(format="pubmed", path=tmp_path / "in"), tmp_path / "out")
    notes, codes = (cohort.read(tmp_path / "out", table) for table in ("notes", "codes"))
    assert dict(zip(notes["note_id"], notes["text"], strict=True)) == {
        "1": "Title 1. It was so.",
        "2": "Title 2. One. Two.",
        "3": "Title 3. It was so.",
    }
    assert codes[["encounter_id", "code"]].values.tolist() == [["1", "D3"], ["1", "D5"], ["2", "D2"]]
    assert cohort.code_system(tmp_path / "out").title("D2") == "Asthma"


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"not gzip", "is damaged"),
        (gzip.compress(b"<PubmedArticleSet><PubmedArticle>"), "is damaged"),
        (gzip.compress(article(1, ["D1"]).encode())[:-20], "is damaged"),
        (gzip.compress(article(1, ["D4"]).encode()), "no abstract of data.path has a heading of MeSH"),
    ],
)
def test_a_file_that_gives_no_pair_is_refused(tmp_path, content, cause):
    (tmp_path / "n1.xml.gz").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        cohort.prepare(params.Data(format="pubmed", path=tmp_path / "n1.xml.gz"), tmp_path / "out")


def test_a_file_is_taken_only_from_the_very_wheel_and_only_once(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("data/file.txt", "content")
    content, calls = (tmp_path / "a.whl").read_bytes(), []

    def pip(command, **_):
        calls.append(command)
        Path(command[command.index("--dest") + 1], "a.whl").write_bytes(content)

    monkeypatch.setattr(subprocess, "run", pip)
    with pytest.raises(UserError, match=r"could not download a==1 intact.*set data\.path"):
        wheels.Shipped("a==1", "0" * 64, "data/file.txt").fetch("data.path")
    shipped = wheels.Shipped("a==1", hashlib.sha256(content).hexdigest(), "data/file.txt")
    assert [shipped.fetch("data.path").read_text() for _ in range(2)] == ["content"] * 2
    assert len(calls) == 2
