import pandas as pd

from nclib import results, tables


def test_mean_and_sample_sd_over_seeds_in_the_order_of_the_file():
    rows = [("z", 1, "test", 0.5), ("z", 2, "test", 0.7), ("z", 1, "dev", 0.9), ("a", 1, "test", 0.25)]
    metrics = pd.DataFrame([("top50", *row[:3], "map", row[3]) for row in rows], columns=results.COLUMNS)
    table = tables.summary(metrics, "test", ["map"])
    assert list(table["map"].items()) == [("z", "0.600 ± 0.141"), ("a", "0.250")]
    assert "| 0.250 " in tables.markdown(table, "caption")
