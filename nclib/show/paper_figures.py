"""A run's figures with their captions, drawn from what its stages saved."""

import pandas as pd

from nclib.show import caveats, figures, layout, titles
from nclib.show.drawing import Drawings, Plot
from nclib.workbook import Workbook


def embedding_drawings(workbook: Workbook) -> Drawings:
    return Drawings(workbook, workbook.embeddings.folder, [workbook.embeddings])


def embedding_plots(workbook: Workbook) -> dict[str, Plot]:
    """Return the paper's Figure 2."""
    folder, style, data = workbook.embeddings.require(), workbook.params.style, titles.data_name(workbook)
    count = pd.read_parquet(folder / "coordinates.parquet", columns=["code"])["code"].nunique()
    caveat, title = caveats.figure_2(workbook), f"{count:,} ICD-10 codes and their descriptions"
    caption = (
        f"UMAP maps of {title} ({data}), coloured by chapter. Codes pass through the code encoder, and "
        "descriptions through the note encoder. The maps are rotated onto each other. Disparity is the "
        "Procrustes distance between a model's two maps, from 0 (the same shape) to 1. R@10 is the share of "
        "descriptions that have their own code among the ten nearest. NoteContrast 8k ICD was trained on "
        f"these very pairs. {caveat}"
    )
    if caveat and (style.width < layout.COLUMN or not style.titles):  # the caption has all of it
        caveat = "With silver pairs, the maps after training are partly circular."
    figure = figures.figure_2(folder, data, caveat, style, titles.of_figure(workbook, title))
    return {"figure2": Plot(figure, " ".join(caption.split()))}
