"""What the tables of scores say of a task: as a paper would, and in a line for the terminal."""

from nclib.data import sources
from nclib.data.tasks import Task
from nclib.evaluation import metrics
from nclib.evaluation.comparisons import RESAMPLES
from nclib.show import caveats, schedule_tables, titles
from nclib.workbook import Workbook

PARSING = {"literature": "as the literature parsed them", "correct": "parsed correctly"}
GROUPED = {"frequency": "the number of training notes that have a code", "chapter": "ICD chapter"}
INTERVALS = (
    f"The 95% intervals are from {RESAMPLES:,} paired resamples of the test patients. They cover the choice "
    "of those patients, and not that of seeds or of pretraining."
)


def in_percent(*workbooks: Workbook) -> str:
    """Say how the scores of these runs are summarised over their seeds."""
    counts = sorted({len(workbook.params.seeds) for workbook in workbooks})
    if counts == [1]:
        return "Scores are in percent, from one seed"
    return f"Scores are in percent, as mean ± standard deviation over {' or '.join(map(str, counts))} seeds"


def of_task(workbook: Workbook, task: Task) -> str:
    """Return the caption of a task's table."""
    return (
        f"Results on {titles.of_task(task.name, len(task.labels))} (task {task.name}), over "
        f"{titles.counted(len(task.notes['test']), 'test note')} ({titles.data_name(workbook)}). "
        f"{in_percent(workbook)}, and the best in each column is bold.{caveats.simulated(workbook)}"
    )


def note(workbook: Workbook, task: Task) -> str:
    """Return the small print below a task's table."""
    params, sentences = workbook.params, [f"The backbone is {schedule_tables.backbone(workbook)}."]
    if params.task.parsing == "literature":
        sentences.append("Codes are parsed as in the literature.")
    if task.is_open:
        sentences.append(_candidates(workbook, task))
        sentences.append("The retriever is made once, and so has no deviation." * (len(params.seeds) > 1))
    elif count := _without_auc(task):
        sentences.append(f"Macro AUC leaves out {titles.counted(count, 'label')} for which it is undefined.")
    sentences += [_altered_lists(workbook), caveats.of_scores(workbook, task.name, params.style.names)]
    return " ".join(filter(None, map(str.strip, sentences)))


def for_terminal(workbook: Workbook, task: Task) -> str:
    """Return a line that has a task's settings by their keys."""
    params, seeds = workbook.params, workbook.params.seeds
    line = (
        f"Task {task.name}, {workbook.data_name}: {len(task.labels):,} labels, "
        f"{PARSING[params.task.parsing]} (task.parsing: {params.task.parsing}); "
        f"{len(task.notes['test']):,} test notes; seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}. "
    )
    line += _altered_lists(workbook)
    line += (
        _candidates(workbook, task)
        if task.is_open
        else f"Labels left out of macro AUC: {_without_auc(task)}."
    )
    return line + caveats.simulated(workbook) + caveats.of_scores(workbook, task.name)


def _without_auc(task: Task) -> int:
    return int((~metrics.has_auc(task.gold("test"))).sum())


def _altered_lists(workbook: Workbook) -> str:
    data = workbook.params.data
    if data.lists and not workbook.data.facts["lists_are_published"] and not sources.is_simulated(data):
        return "The list files are not the literature's, so its scores do not compare. "
    return ""


def _candidates(workbook: Workbook, task: Task) -> str:
    from nclib.evaluation import baseline  # a report that redraws nothing need not wait for scikit-learn

    params = workbook.params
    origin = "a file" if params.retriever.candidates_path else "the retriever"
    line = f"Each note has {params.retriever.candidates} candidate codes from {origin}"
    if params.rerank.models:
        line += f", of which {params.rerank.depth} are re-ranked" if params.rerank.depth else " to re-rank"
    line += "; a gold code that is not among them is a miss."
    for stage in workbook.tfidf(task.name)[:1]:
        line += f" TF-IDF is {stage.facts.get('method', baseline.RIDGE)}."
    if params.task.min_count > 1:
        line += f" Codes of fewer than {params.task.min_count} notes are no labels."
    return line
