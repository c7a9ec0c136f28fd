"""Tables of mean ± sd over seeds, from the rows of `metrics.csv`."""

from collections.abc import Sequence

import pandas as pd

HEADLINE = ("macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5", "map")


def _cell(values: pd.Series) -> str:
    if values.isna().any():
        return "undefined"
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")


def summary(metrics: pd.DataFrame, split: str, columns: Sequence[str] = HEADLINE) -> pd.DataFrame:
    """A row a model, in the order of the file. The sd is the sample's, and needs two seeds."""
    rows = metrics[metrics["split"] == split]
    cells = rows.groupby(["model", "metric"])["value"].agg(_cell).unstack()
    return cells.loc[rows["model"].unique(), list(columns)].rename_axis(columns=None)


def markdown(table: pd.DataFrame, caption: str) -> str:
    return f"{caption}\n\n{table.to_markdown(disable_numparse=True)}\n"
