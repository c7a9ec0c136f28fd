"""Random spaces for the explorer, and what its page and its widget both do with them."""

from unittest.mock import patch

import browser
import numpy as np
from matplotlib.colors import to_rgb
from scipy.spatial.distance import cdist

from nclib import icd
from nclib.code_systems import ICD10CM
from nclib.evaluation import alignment
from nclib.explorer.spaces import SIDES, STAGES, Space, Spaces, describe
from nclib.report import figures

CODES = list(icd.titles("icd10cm"))


def unit_vectors(count, seed, width=16):
    vectors = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def random_space(count, seed):
    return Space(unit_vectors(count, seed), np.random.default_rng(seed).uniform(-1, 1, (count, 2)))


def random_spaces(count):
    keys = [(stage, side) for stage in STAGES for side in SIDES]
    spaces = {key: random_space(count, seed) for seed, key in enumerate(keys)}
    return Spaces(describe(CODES[:: len(CODES) // count][:count]), spaces)


def without_umap():
    """Take two of the vectors' own axes as the map, which spares the minute in which UMAP compiles."""

    def maps(*sides):
        return *(
            (side - side.mean(0))[:, :2] / np.linalg.norm(side - side.mean(0)) for side in sides[:2]
        ), 0.0

    return patch.object(alignment, "maps", maps)


def loneliest(points, among=True):
    """So that the mouse can mean no other."""
    return int(np.where(among, np.sort(cdist(points, points))[:, 1], 0).argmax())


def labels_of(spaces):
    return (spaces.codes["code"] + " " + spaces.codes["description"]).tolist()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    browser.settled(page)


def search(page, query, *keys):
    """The matches that are listed."""
    box = page.get_by_label("Search", exact=True)
    box.fill(query)
    for key in keys:
        box.press(key)
    browser.settled(page)
    return page.locator(".nc-matches button").all_text_contents()


def listed(page, side):
    """The cosines and the labels of one side's neighbours."""
    rows = page.locator(f".nc-near-{side} button")
    cosines = list(map(float, rows.locator(".nc-value").all_text_contents()))
    return cosines, rows.evaluate_all("rows => rows.map(row => row.title)")


def explore(page, spaces):
    """Switch stages, point, click, search and filter, and compare each with the spaces themselves."""
    labels = labels_of(spaces)
    for stage in ("before", "notecontrast_4k"):
        press(page, STAGES[stage])
        for side in SIDES:
            place = loneliest(points := spaces.spaces[stage, side].points)
            assert browser.tip_at(page, side, points[place]) == labels[place]
    page.mouse.click(*browser.pixel_of(page, side, points[place]))
    browser.settled(page)
    for side in SIDES:
        vectors = spaces.spaces[stage, side].vectors
        nearest = [other for other in np.argsort(-vectors @ vectors[place]) if other != place][:10]
        cosines, names = listed(page, side)
        np.testing.assert_allclose(cosines, vectors[nearest] @ vectors[place], atol=1e-3)
        assert names[0] == labels[nearest[0]]

    code, description, chapter = spaces.codes.iloc[7]
    for query in (code.lower().replace(".", ""), "-".join(description.upper().split()[::-1])):
        assert labels[7] in search(page, query)
    press(page, "Clear")
    page.get_by_label("Chapter", exact=True).select_option(chapter)
    is_in = (spaces.codes["chapter"] == chapter).to_numpy()
    inside, outside = loneliest(points, is_in), loneliest(points, ~is_in)
    assert browser.tip_at(page, "text", points[inside]) == labels[inside]
    assert browser.tip_at(page, "text", points[outside]) != labels[outside]
    assert f"{is_in.sum()} codes of chapter {chapter}" in page.inner_text(".nc-status")
    press(page, "Clear")


def colour_of(chapter):
    return [255 * fraction for fraction in to_rgb(figures.chapter_styles(ICD10CM)[chapter].colour)]
