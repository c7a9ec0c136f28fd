import numpy as np
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist

from nclib import icd
from nclib.show import figures


def test_every_chapter_has_a_colour_of_its_own_that_shows_on_white():
    colours = [to_rgb(figures.CHAPTER_STYLES[chapter].colour) for chapter in icd.CHAPTERS]
    assert pdist(np.array([*colours, to_rgb("white")])).min() > 0.25
