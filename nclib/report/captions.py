"""What the tables of scores say of a task: as a paper would, and in a line for the terminal."""

from nclib.evaluation.comparisons import RESAMPLES
from nclib.report import caveats, schedule_tables, titles
from nclib.report.task_facts import TaskFacts
from nclib.workbook.description import Run

PARSING = {"literature": "as the literature parsed them", "correct": "parsed correctly"}
GROUPED = {"frequency": "the number of training notes that have a code", "chapter": "chapter"}
INTERVALS = (
    f"The 95% intervals are from {RESAMPLES:,} paired resamples of the test patients. They cover the choice "
    "of those patients, and not that of seeds or of pretraining."
)


def in_percent(*runs: Run) -> str:
    """Say how the scores of these runs are summarised over their seeds."""
    if (counts := titles.seed_counts(*runs)) == "1":
        return "Scores are in percent, from one seed"
    return f"Scores are in percent, as mean ± standard deviation over {counts} seeds"


def of_task(run: Run, task: TaskFacts) -> str:
    """Return the caption of a task's table."""
    return (
        f"Results on {titles.of_task(task.name, task.labels)} (task {task.name}), over "
        f"{titles.counted(task.notes['test'], 'test note')} ({titles.with_systems(run, [task])}). "
        f"{in_percent(run)}, and the best in each column is bold.{caveats.simulated(run)}"
    )


def note(run: Run, task: TaskFacts) -> str:
    """Return the small print below a task's table."""
    params = run.params
    sentences = [f"The backbone is {schedule_tables.backbone(run)}."]
    if params.task.parsing == "literature":
        sentences.append("Codes are parsed as in the literature.")
    if task.is_full:
        sentences.append(_candidates(run, task))
        if len(run.seeds) > 1:
            sentences.append("The retriever is made once, and so has no deviation.")
    elif count := task.labels_without_auc:
        sentences.append(f"Macro AUC leaves out {titles.counted(count, 'label')} for which it is undefined.")
    if params.data.format == "pubmed":
        sentences.append("These are abstracts, not notes. Courtesy of the U.S. National Library of Medicine.")
    sentences += [_altered_lists(run), caveats.of_scores(run, task.name, params.style.names)]
    return " ".join(filter(None, map(str.strip, sentences)))


def for_terminal(run: Run, task: TaskFacts) -> str:
    """Return a line that has a task's settings by their keys."""
    params = run.params
    seeds = run.seeds
    noun = "seeds" if len(seeds) > 1 else "seed"
    line = (
        f"Task {task.name}, {run.data_name}: {task.labels:,} labels of {task.system_names}, "
        f"{PARSING[params.task.parsing]} (task.parsing: {params.task.parsing}); "
        f"{task.notes['test']:,} test notes; {noun} {', '.join(map(str, seeds))}. "
    )
    line += _altered_lists(run)
    line += (
        _candidates(run, task)
        if task.is_full
        else f"Labels left out of macro AUC: {task.labels_without_auc}."
    )
    return line + caveats.simulated(run) + caveats.of_scores(run, task.name)


def _altered_lists(run: Run) -> str:
    data = run.params.data
    if data.lists and not run.data.facts["lists_are_published"] and not run.source.is_simulated:
        return "The list files are not the literature's, so its scores do not compare. "
    return ""


def _candidates(run: Run, task: TaskFacts) -> str:
    from nclib.evaluation import baseline  # a report that redraws nothing need not wait for scikit-learn

    params = run.params
    origin = "a file" if params.retriever.candidates_path else "the retriever"
    line = f"Each note has {params.retriever.candidates} candidate codes from {origin}"
    if params.rerank.models:
        line += f", of which {params.rerank.depth} are re-ranked" if params.rerank.depth else " to re-rank"
    line += "; a gold code that is not among them is a miss."
    if baselines := [stage for stage in run.of_kind("tfidf") if stage.task == task.name]:
        line += f" TF-IDF is {baselines[0].facts.get('method', baseline.RIDGE)}."
    if params.task.min_count > 1:
        line += f" Codes of fewer than {params.task.min_count} notes are no labels."
    return line
