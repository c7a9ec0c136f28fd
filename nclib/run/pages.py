"""The end of a run: its report and explorer, and the lines that say where everything is."""

from pathlib import Path

from nclib.params import FULL
from nclib.workbook.description import Run


def write(run: Run) -> Path:
    from nclib.explorer import page  # a dry run need not wait for the plotting libraries
    from nclib.report import report_page

    explorer = ""
    if run.is_done("explorer"):
        explorer = page.of_run(run)
        page.save(run, explorer)
    return report_page.write(run, explorer)


def print_outcome(run: Run) -> None:
    if run.is_done("results"):
        folder = run.results.folder
        print("\n" + (folder / "table.md").read_text(encoding="utf-8"))
        print(f"Results: {folder / 'metrics.csv'}")
        if run.variants:
            print(f"The variants' plot: {folder / 'figures' / f'variants.{run.params.style.formats[0]}'}")
    if run.is_done("coder") and (run.coder.folder / "coder.json").exists():
        print(f"Coder: {run.coder.folder}")
    elif FULL in run.tasks and not run.has("coder"):
        print("No coder: that needs retriever.method=spans, and no retriever.candidates_path.")
    if (run.params.out / "notebooks").exists():
        print(f"Executed notebooks: {run.params.out / 'notebooks'}")
    print(f"Report: {run.params.out / 'report.html'}")
