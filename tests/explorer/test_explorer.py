"""The explorer's spaces, and its page in Chromium at the size of a laptop."""

import json
from urllib.parse import parse_qsl

import browser
import numpy as np
import pandas as pd
import pytest
from drawn_spaces import (
    colour_of,
    explore,
    labels_of,
    listed,
    loneliest,
    press,
    random_space,
    random_spaces,
    search,
    unit_vectors,
)
from PIL import Image
from sklearn.neighbors import NearestNeighbors

from nclib import icd
from nclib.code_systems import ICD10CM
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.page import fragment
from nclib.explorer.spaces import SIDES, STAGES, Space, describe
from nclib.report import documents, figures

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- & <b>bold</b>'
FIRST = "notecontrast_8k"


def test_neighbours_equal_scikit_learns_and_an_equal_vector_never_brings_the_code_itself():
    space = Space(unit_vectors(3000, 0), np.zeros((3000, 2)))
    expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(space.vectors).kneighbors()[0]
    np.testing.assert_allclose(1 - space.neighbours(np.arange(3000), 5)[1], expected, atol=1e-5)
    space.vectors[:9] = space.vectors[0]
    assert not (space.neighbours(np.arange(9), 5)[0] == np.arange(9)[:, None]).any()


def test_a_known_vector_lands_on_its_own_point_and_alignment_undoes_a_turn_and_a_scale():
    spaces = random_spaces(50)
    last = spaces.spaces["notecontrast_8k_icd", "text"]
    np.testing.assert_allclose(last.place(last.vectors), last.points, atol=1e-4)
    for side in SIDES:
        vectors, points = spaces.spaces["notecontrast_8k_icd", side]
        spaces.spaces["before", side] = Space(vectors, points @ [[0, -3], [3, 0]])
    aligned = spaces.aligned().spaces
    np.testing.assert_allclose(*(aligned[stage, "code"].points for stage in list(STAGES)[::3]), atol=1e-5)
    for stage in STAGES:
        assert max(np.abs(aligned[stage, side].points).max() for side in SIDES) == pytest.approx(1)


def test_no_two_chapters_differ_by_colour_alone():
    assert len({style[1:] for style in figures.chapter_styles(ICD10CM).values()}) == len(icd.CHAPTERS)


@pytest.mark.slow
def test_the_page_holds_5000_codes_in_under_10_mb():
    html = fragment(random_spaces(5200), "title")
    data = json.loads(html.partition('id="explorer-data">')[2].partition("</script>")[0])
    assert len(html.encode()) < 10e6 and len(data["codes"]) == 5000 and "5,000 of 5,200" in data["title"]
    assert np.max(data["stages"][0]["text"]["near"]) < 5000


@pytest.fixture(scope="module")
def spaces():
    """With some real names to search for, a hostile one, and vectors that start out all alike."""
    spaces = random_spaces(300)
    spaces.codes.iloc[:3] = describe(["I50.9", "K50.90", "H81.01"])
    spaces.codes.loc[loneliest(spaces.spaces["notecontrast_4k", "text"].points), "description"] = HOSTILE
    vectors, points = spaces.spaces["before", "code"]
    vectors = 1 + 0.01 * vectors
    spaces.spaces["before", "code"] = Space(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), points)
    return spaces


@pytest.fixture(scope="module")
def cohort(spaces):
    """Every third patient has the first code, and every sixth in the note too."""
    codes = spaces.codes["code"].tolist()

    def codes_of(patient, step):
        own = codes[5 + patient]
        return [own, codes[0]] if patient % step == 0 else [own]

    rows = [("dev" if n < 20 else "train", codes_of(n, 3), codes_of(n, 6)) for n in range(60)]
    members = pd.DataFrame(rows, columns=["split", "codes", "note_codes"])
    return CohortMap(members, {side: random_space(60, 20 + n) for n, side in enumerate(SIDES)})


@pytest.fixture(scope="module")
def opened(spaces, cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "explorer.html"
    below = '<p id="below" style="height: 2000px"></p>'  # as in the report
    path.write_text(documents.page(HOSTILE, fragment(spaces, f"made-up {HOSTILE}", cohort) + below))
    with browser.opened(path.as_uri(), own=path.as_uri()) as page:
        yield page, path.as_uri()


def visit(page, url):
    page.goto("about:blank")
    page.goto(url)
    browser.settled(page)
    return page


@pytest.fixture
def page(opened):
    return visit(*opened)


def address(page):
    page.wait_for_timeout(300)  # it is written a moment after a move
    return dict(parse_qsl(page.evaluate("location.hash.slice(1)")))


def painted(page):
    browser.settled(page)
    return page.locator(".nc-map canvas").evaluate_all("maps => maps.map(map => map.toDataURL())")


@pytest.mark.slow
def test_the_page_shows_the_spaces_and_hostile_text_stays_text(page, spaces):
    points, chapters = spaces.spaces[FIRST, "code"].points, spaces.codes["chapter"]
    place = loneliest(
        points, chapters.map(lambda chapter: figures.chapter_styles(ICD10CM)[chapter].is_filled)
    )
    np.testing.assert_allclose(
        browser.colour_at(page, "code", points[place]), colour_of(chapters[place]), atol=2
    )
    offered = page.locator("option").evaluate_all("options => options.map(option => option.value)")
    assert set(offered) == {"", *chapters} and len(offered) <= len(icd.CHAPTERS)
    explore(page, spaces)
    search(page, "hacked", "Enter")
    assert HOSTILE in page.inner_text(".nc-focus") and page.title() == HOSTILE
    assert page.evaluate("window.hacked") is None and not page.locator(".nc-explorer img").count()


@pytest.mark.slow
def test_very_many_points_are_painted_as_dots_in_their_chapters_colours(opened, spaces, tmp_path):
    points, path = spaces.spaces[FIRST, "code"].points, tmp_path / "dots.html"
    path.write_text(
        documents.page("", fragment(spaces, "dots")).replace("MOST_SHAPED = 5000", "MOST_SHAPED = 99")
    )
    page = opened[0].context.browser.new_page(viewport=browser.LAPTOP)
    visit(page, path.as_uri())
    place = loneliest(points)
    dot = browser.colour_at(page, "code", points[place] + [0.002, -0.002])
    np.testing.assert_allclose(dot, colour_of(spaces.codes["chapter"][place]))
    page.close()


@pytest.mark.slow
def test_the_search_forgives_spelling_and_lists_every_match(page, spaces):
    labels = labels_of(spaces)
    for query, place in [
        ("heart-failure", 0),
        (" I50.9. ", 0),
        ("crohns", 1),
        ("Crohn’s", 1),
        ("meniere", 2),
    ]:
        assert search(page, query)[0] == labels[place], query
    assert set(search(page, "I50.9, k5090")) == set(labels[:2])
    assert not search(page, "zzzz") and "0 of 300" in page.inner_text(".nc-count")
    listed_at_first, count = len(search(page, "s")), int(page.inner_text(".nc-count").split()[0])
    assert listed_at_first < count and count >= (spaces.codes["code"].str[0] == "S").sum()
    while (rows := page.locator(".nc-matches button")).count() < count:
        before = rows.count()
        rows.last.focus()
        rows.nth(before).wait_for()


@pytest.mark.slow
def test_a_chosen_code_fits_a_laptop_with_its_neighbours_and_every_mark_is_explained(page):
    search(page, "fracture", "Enter")
    for selector in (".nc-near-code li:last-child", ".nc-near-text li:last-child", ".nc-status", "canvas"):
        assert page.locator(selector).first.evaluate("""element => {
            const box = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(box.left + 9, box.bottom - 2));
        }"""), selector
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth <= innerWidth]") == [0, True]
    assert all(words in page.inner_text(".nc-legend") for words in ("Chosen", "nearest", "Matches"))
    assert "near 1" not in page.inner_text(".nc-chosen")
    press(page, "Before")
    cosines = listed(page, "code")[0]
    assert min(cosines) > 0.999 and len(set(cosines)) > 2 and "near 1" in page.inner_text(".nc-chosen")
    assert "before any contrastive training" in page.inner_text(".nc-status")


@pytest.mark.slow
def test_the_wheel_scrolls_and_with_ctrl_zooms_about_the_pointer(page, spaces):
    place = loneliest(points := spaces.spaces[FIRST, "code"].points)
    label = browser.tip_at(page, "code", points[place])
    page.keyboard.down("Control")
    for _ in range(3):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    zoomed = address(page)["at"]
    assert float(zoomed.split("_")[2]) > 3 and browser.tip_at(page, "code", points[place] + 0.005) == label
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")
    assert address(page)["at"] == zoomed


@pytest.mark.slow
def test_the_keyboard_alone_chooses_moves_and_keeps_its_place(page, spaces):
    def keys(*pressed):
        for key in pressed:
            page.keyboard.press(key)
            browser.settled(page)

    def is_in(selector):
        return page.evaluate("selector => Boolean(document.activeElement.closest(selector))", selector)

    keys("Tab", "/", *"i509", "ArrowDown", "Enter")
    assert address(page)["code"] == "I50.9" and is_in(".nc-matches")
    second = listed(page, "code")[1][1]
    keys("Tab", "Tab", "ArrowDown", "Enter")
    assert page.inner_text(".nc-focus").startswith(second) and is_in(".nc-near-code")
    keys(*["Shift+Tab"] * 4)
    assert is_in("canvas")
    keys("+", "+", "ArrowRight", "ArrowRight", "ArrowDown", "Enter")
    x, y, zoom = map(float, address(page)["at"].split("_"))
    central = np.linalg.norm(spaces.spaces[FIRST, "text"].points - [x, y], axis=1).argmin()
    assert address(page)["code"] == spaces.codes["code"][central] and is_in("canvas")
    keys("0", "+", "ArrowRight", "ArrowDown")
    x, y, zoom = map(float, address(page)["at"].split("_"))
    assert x > 0 > y and zoom == 1.5


@pytest.mark.slow
def test_a_code_that_is_chosen_out_of_view_is_brought_into_view(page, opened, spaces):
    visit(page, f"{opened[1]}#at=0.99_0.99_200")
    search(page, "I50.9", "Enter")
    *centre, zoom = map(float, address(page)["at"].split("_"))
    assert all(np.abs(spaces.spaces[FIRST, side].points[0] - centre).max() < 1 / zoom for side in SIDES)


@pytest.mark.slow
def test_a_zoom_to_no_points_shows_the_whole_map(page):
    assert page.evaluate("cameraOn([], 30)") == {"x": 0, "y": 0, "zoom": 1}


@pytest.mark.slow
def test_the_address_keeps_the_view_and_back_and_clear_undo_it(page, opened, spaces):
    first = painted(page)
    search(page, "crohn", "Enter")
    press(page, "4k")
    page.get_by_label("Chapter", exact=True).select_option("IX")
    search(page, "heart & failure", "Enter")
    press(page, "Zoom in")
    assert address(page).keys() == {"stage", "chapter", "search", "code", "at"}
    sent, seen, words = page.evaluate("location.href"), painted(page), page.inner_text(".nc-explorer")
    page.go_back()
    page.wait_for_selector(".nc-focus:has-text('K50.90')")
    assert painted(visit(page, sent)) == seen != first and page.inner_text(".nc-explorer") == words
    page.evaluate("location.hash = 'below'")
    page.wait_for_function("scrollY > 0")
    assert page.inner_text(".nc-explorer") == words
    press(page, "Clear")
    press(page, "8k")
    assert address(page) == {"stage": FIRST} and painted(page) == first
    assert page.get_by_label("Search", exact=True).input_value() == ""

    visit(page, f"{opened[1]}#stage=9k&chapter=constructor&at=1_x_0&map=catalogue&patient=-1&code=z99.999")
    assert painted(page) == first and page.inner_text(".nc-alert") == "Z99.999 is not on this map."


@pytest.mark.slow
def test_the_picture_is_a_slide_whose_caption_names_the_data_the_stage_and_the_code(page, spaces, tmp_path):
    search(page, "I50.9", "Enter")
    page.evaluate("""() => {
        const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
        window.written = [];
        prototype.fillText = function (...given) { written.push(given[0]); fillText.apply(this, given); };
    }""")
    with page.expect_download() as download:
        press(page, "Save picture")
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    image, written = Image.open(path), page.evaluate("written.join(' ')")
    assert path.name == "notecontrast-codes-8k-I50-9.png" and image.size == (3840, 2160)
    assert len(image.reduce(8).getcolors(10**6)) > 1000
    expected = [labels_of(spaces)[0], "Made-up", "Stage 8k: after", "Chosen", "IX Circulatory"]
    assert all(words in written for words in [*expected, listed(page, "text")[1][0][:30]])


@pytest.mark.slow
def test_the_cohort_is_coloured_by_the_chosen_code(page, spaces, cohort):
    press(page, "Notes and patients")
    assert "trained on 40 of these" in page.inner_text(".nc-status")
    assert search(page, "I50.9", "Enter") == [f"20{labels_of(spaces)[0]}"]
    wanted = spaces.spaces[FIRST, "code"].vectors[0]
    for side, step in zip(SIDES, (3, 6), strict=True):
        vectors, points = cohort.spaces[side]
        has, nearest = np.arange(60) % step == 0, np.argsort(-vectors @ wanted)[:10]
        np.testing.assert_allclose(listed(page, side)[0], vectors[nearest] @ wanted, atol=1e-3)
        assert f"{has[nearest].sum()} of 10 have I50.9" in page.inner_text(f".nc-near-{side}")
        assert f"{has.sum()} of 60 have I50.9" in page.inner_text(".nc-maps")
        for kind in (has, ~has):
            red, _, blue = browser.colour_at(page, side, points[loneliest(points, kind)])
            assert (red > blue) == (kind is has)
    member = loneliest(points)
    page.mouse.click(*browser.pixel_of(page, "text", points[member]))
    assert address(page)["patient"] == str(member + 1)
    assert labels_of(spaces)[5 + member] in visit(page, page.evaluate("location.href")).text_content(
        ".nc-details"
    )


def is_blank(page):
    """Whether a map has no colour on it, but for the chosen code's arrow."""
    script = """maps => maps.map(map => {
        const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
        return !data.some((value, at) => at % 4 === 3 && value);
    })"""
    browser.settled(page)
    return all(page.locator(".nc-map canvas").evaluate_all(script))


def camera(page):
    return np.array(address(page)["at"].split("_"), float)


@pytest.mark.slow
def test_the_search_knows_the_lexicon_and_says_why_it_finds_nothing(page, spaces):
    heart_failure, crohns = labels_of(spaces)[:2]
    for query in ("CHF", "congestive cardiac failure", "failure of the heart", "heart fail"):
        assert search(page, query)[0] == heart_failure, query
    assert crohns not in search(page, "rohn") and "“rohn”" in page.inner_text(".nc-count")
    assert "explore icd10cm" in page.inner_text(".nc-count")
    assert not search(page, "crohn meniere") and "fewer words" in page.inner_text(".nc-count")
    page.get_by_label("Chapter", exact=True).select_option("IX")
    assert not search(page, "crohn") and "Other chapters have" in page.inner_text(".nc-count")


@pytest.mark.slow
def test_zooming_in_keeps_the_chosen_code_or_chapter_and_no_change_leaves_the_maps_blank(
    page, opened, spaces
):
    def has_in_view(stage, places):
        *centre, zoom = camera(page)
        points = np.vstack([spaces.spaces[stage, side].points[places] for side in SIDES])
        return (np.abs(points - centre).max(1) < 1.06 / zoom).any()

    search(page, "I50.9", "Enter")
    for _ in range(9):
        press(page, "Zoom in")
    assert camera(page)[2] > 30 and has_in_view(FIRST, [0])
    press(page, "4k")
    assert has_in_view("notecontrast_4k", [0])

    visit(page, f"{opened[1]}#chapter=VIII")
    for _ in range(9):
        press(page, "Zoom in")
    assert has_in_view(FIRST, np.flatnonzero(spaces.codes["chapter"] == "VIII"))

    visit(page, f"{opened[1]}#at=0.99_0.99_300")
    assert is_blank(page)
    search(page, "crohn")
    assert has_in_view(FIRST, [1])
    press(page, "Clear")
    visit(page, f"{opened[1]}#at=0.99_0.99_300")
    press(page, "Before")
    assert not is_blank(page)


@pytest.mark.slow
def test_a_picture_has_all_of_a_zoomed_view(page):
    heights = """() => [[440, 560], [600, 430]].map((size, n) => {
        const camera = { x: 0, y: 0, zoom: 5 };
        return size[1] / projection(n ? widened(camera, [440, 560], size) : camera, ...size).scale;
    })"""
    on_screen, in_picture = page.evaluate(heights)
    assert in_picture == pytest.approx(on_screen)


@pytest.mark.slow
def test_a_link_has_no_local_path_and_a_sections_link_keeps_the_view(page, opened):
    assert page.evaluate("pageAddress(document.body).link('code=I10')") == "explorer.html#code=I10"
    visit(page, f"{opened[1]}#below")
    search(page, "I50.9", "Enter")
    page.go_back()
    page.wait_for_selector(".nc-chosen", state="hidden")
    search(page, "crohn", "Enter")
    page.evaluate("location.hash = 'below'")
    page.wait_for_function("history.state?.view")
    page.reload()
    page.wait_for_selector(".nc-focus:has-text('K50.90')")


@pytest.mark.slow
def test_a_category_colours_the_cohort_and_similar_patients_show_what_they_share(page, opened, spaces):
    press(page, "Notes and patients")
    assert search(page, "i50", "Enter")[0].startswith("20I50, with its 1 code")
    assert "20 of 60 have I50" in page.inner_text(".nc-maps") and len(listed(page, "code")[0]) == 10
    rows = listed(visit(page, f"{opened[1]}#map=cohort&patient=1"), "code")[1]
    sharing = [row for row in rows if "shares 1 of 2" in row]
    assert sharing and all((f"● {labels_of(spaces)[0]}" in row) == (row in sharing) for row in rows)
