"""Tables 1 to 3 of the NoteContrast paper and its training times, as printed there. None of it is ours."""

from nclib.params import FULL
from nclib.report.titles import is_simulated
from nclib.workbook.description import Run

# The columns are those of `paper_tables.METRICS`, as far as they go.
_ROWS: dict[str, str] = {
    "top50": """
        JointLAAT (Vu et al., 2020)         | 92.5       | 94.6       | 66.1       | 71.6       | 67.1
        MSMN (Yuan et al., 2022)            | 92.8       | 94.7       | 68.3       | 72.5       | 68.0
        KEPT (Yang et al., 2022)            | 92.6       | 94.8       | 68.9       | 72.9       | 67.3
        ISD (Zhou et al., 2021)             | 93.5 ± 0.4 | 94.9 ± 0.1 | 67.9 ± 0.9 | 71.7 ± 0.3 | 68.2 ± 0.5
        TreeMAN, all EHR (Liu et al., 2022) | 93.7 ± 0.2 | 95.3 ± 0.0 | 69.0 ± 0.2 | 72.9 ± 0.2 | 68.2 ± 0.1
        TreeMAN, text (Liu et al., 2022)    | 92.6       | 94.5       | 67.4       | 71.4       | 66.6
        NoteLM 4k            | 92.3 ± 0.10 | 94.3 ± 0.07 | 65.2 ± 0.35 | 71.1 ± 0.22 | 66.7 ± 0.11
        NoteContrast 4k      | 93.1 ± 0.09 | 94.9 ± 0.06 | 67.4 ± 0.28 | 72.6 ± 0.24 | 67.6 ± 0.17
        NoteContrast 8k      | 93.5 ± 0.14 | 95.3 ± 0.06 | 68.7 ± 0.46 | 73.4 ± 0.18 | 68.1 ± 0.21
        NoteContrast 8k ICD  | 93.8 ± 0.04 | 95.4 ± 0.03 | 69.2 ± 0.21 | 73.6 ± 0.17 | 68.6 ± 0.18
    """,
    "rare50": """
        MSMN (Yuan et al., 2022) | pretrained | 75.35 ± 1.32 | 77.41 ± 0.66 | 15.3 ± 2.77  | 16.65 ± 1.48
        KEPT (Yang et al., 2022) | pretrained | 79.39 ± 1.47 | 80.66 ± 1.41 | 24.61 ± 2.84 | 23.32 ± 2.15
        NoteLM 4k                | pretrained | 82.04 ± 2.01 | 81.93 ± 1.51 | 24.89 ± 7.31 | 26.38 ± 6.11
        NoteContrast 4k          | pretrained | 86.86 ± 1.02 | 86.45 ± 0.89 | 36.76 ± 2.56 | 36.25 ± 5.77
        NoteContrast 8k          | pretrained | 85.65 ± 1.16 | 87.13 ± 1.23 | 38.15 ± 3.55 | 39.88 ± 2.44
        NoteContrast 8k ICD      | pretrained | 85.70 ± 0.49 | 86.72 ± 1.12 | 39.08 ± 2.15 | 41.84 ± 1.56
        MSMN (Yuan et al., 2022) | top50      | 58.95 ± 4.16 | 58.9 ± 4.6   | 3.54 ± 2.18  | 5.48 ± 1.21
        KEPT (Yang et al., 2022) | top50      | 82.30 ± 1.73 | 83.66 ± 1.51 | 28.94 ± 1.04 | 31.43 ± 1.3
        NoteContrast 8k          | top50      | 88.40 ± 0.33 | 90.01 ± 0.6  | 39.75 ± 1.48 | 43.3 ± 1.5
        NoteContrast 8k ICD      | top50      | 88.92 ± 1.23 | 89.9 ± 0.65  | 40.26 ± 2.96 | 42.64 ± 1.97
    """,
    FULL: """
        JointLAAT (Vu et al., 2020)     | 10.7        | 57.5        | 73.5        | 59
        ISD (Zhou et al., 2021)         | 11.90 ± 0.2 | 55.90 ± 0.2 | 74.50 ± 0.1
        MSMN (Yuan et al., 2022)        | 10.3 ± 0.3  | 58.2 ± 0.4  | 74.9 ± 0.3  | 59.5 ± 0.1
        PLM-ICD (Huang et al., 2022)    | 10.40 ± 0.1 | 59.80 ± 0.3 | 77.10 ± 0.2 | 61.30 ± 0.1
        KEPT (Yang et al., 2022)        | 11.8 ± 0.4  | 59.9 ± 0.5  | 77.1 ± 0.3  | 61.5 ± 0.2
        DiscNet+RE (Zhang et al., 2022) | 14          | 58.8        | 76.5        | 61.4
        NoteContrast 8k ICD             | 11.9 ± 0.3  | 60.7 ± 0.03 | 77.8 ± 0.1  | 62.2 ± 0.1
    """,
}
TIMES: dict[str, dict] = {  # on eight A100s: pretraining by model, fine-tuning by maximum length
    "pretraining": {
        "code_encoder": "about 4 days",
        "notelm_4k": "about a day",
        "notecontrast_4k": "about 2.5 days",
        "notecontrast_8k": "5 days",
        "notecontrast_8k_icd": "under 5 minutes",
    },
    "top50": {4096: "1 hour", 8192: "2 hours"},
    "rare50": {4096: "25 minutes", 8192: "50 minutes"},
    FULL: {8192: "20 hours"},
}


def rows(task: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")] for line in _ROWS[task].strip().splitlines()]


def applies(run: Run, task: str | None = None) -> bool:
    """Say whether published scores compare: on real MIMIC-III, with its lists and all of a task's labels."""
    data, chosen = run.params.data, run.params.task
    if data.lists != "caml" or is_simulated(run) or not run.data.facts.get("lists_are_published"):
        return False
    has_all_labels = {
        "top50": chosen.labels == 50,
        "rare50": chosen.rare_labels == 50,
        FULL: chosen.min_count == 1,
    }
    return task is None or (has_all_labels[task] and {"icd9cm", "icd9pcs"} <= set(chosen.systems))
