import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist

from nclib import icd
from nclib.code_systems import ICD10CM
from nclib.report import figures, layout


def test_every_chapter_has_a_colour_of_its_own_that_shows_on_white():
    colours = [to_rgb(figures.chapter_styles(ICD10CM)[chapter].colour) for chapter in icd.CHAPTERS]
    assert pdist(np.array([*colours, to_rgb("white")])).min() > 0.25


def test_figure_2_lays_a_turned_and_a_mirrored_map_over_the_last(tmp_path):
    xy = np.random.default_rng(0).normal(size=(12, 2))
    maps = {
        "before": xy @ [[0.6, 0.8], [-0.8, 0.6]],
        "notecontrast_8k": xy * [-1, 1],
        "notecontrast_8k_icd": xy,
    }
    about = {"code": [*"abcdef"] * 2, "side": ["code"] * 6 + ["text"] * 6, "chapter": "I"}
    points = pd.concat(
        pd.DataFrame(own, columns=["x", "y"]).assign(model=m, **about) for m, own in maps.items()
    )
    points.to_parquet(tmp_path / "coordinates.parquet")
    numbers = pd.DataFrame({"model": list(maps), "disparity_map": 0.5, "recall_at_10": 0.5})
    numbers.to_csv(tmp_path / "alignment.csv")
    drawn = [panel.lines[0].get_xydata() for panel in figures.figure_2(tmp_path, "data").axes]
    np.testing.assert_allclose(drawn, [xy[:6]] * 3 + [xy[6:]] * 3, atol=1e-9)


def test_a_long_name_breaks_at_its_signs_and_loses_nothing():
    assert layout.wrap("8k @lr+rate=3e-05+decay=0.1", 10, len) == ["8k", "@lr+rate=", "3e-05+", "decay=0.1"]
    assert layout.wrap("abcde", 2, len) == ["ab", "cd", "e"] and layout.wrap("ab", 0, len) == ["a", "b"]
