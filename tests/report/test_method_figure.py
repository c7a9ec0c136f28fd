from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg

from nclib.report.method_figure import draw


def test_five_panels_whose_text_stays_inside_and_apart():
    figure = draw()
    FigureCanvasAgg(figure).draw()
    assert [ax.texts[0].get_text() for ax in figure.axes] == list("ABCDE")

    texts = [(t.get_text(), t.get_window_extent()) for ax in figure.axes for t in ax.texts if t.get_text()]
    outside = [text for text, box in texts if not all(figure.bbox.contains(*xy) for xy in box.corners())]
    overlapping = [(a, b) for (a, box_a), (b, box_b) in combinations(texts, 2) if box_a.overlaps(box_b)]
    assert outside == []
    assert overlapping == []
