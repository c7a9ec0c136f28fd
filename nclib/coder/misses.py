"""Any model's errors on dev: each one with its cause, and then their counts."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from nclib import code_systems
from nclib.coder import guidelines, reading
from nclib.coder.catalogue import as_name
from nclib.coder.text import assertions
from nclib.coder.text.language import ENGLISH, folded
from nclib.data import labels
from nclib.data.tasks import Task
from nclib.evaluation import results
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.intake import gem
from nclib.report.error_tables import CAUSES, OTHERS

FOUND, WRONG = "found", "wrong"
_STEM = 6  # letters that stand for a word


def _stems(text: str) -> set[str]:
    return {folded(word[0])[:_STEM] for word in reading.meaningful(text, ENGLISH)}


def said(task: Task, texts: Sequence[str]) -> set[tuple[int, str]]:
    """Return each dev note's number with each of its gold labels that it names, so far as words can tell."""
    found = set()
    gold = task.positives["dev"].tolil().rows
    for number, (text, own) in enumerate(zip(texts, gold, strict=True)):
        words = _stems(text)
        is_icd = task.system.key in ("icd10cm", code_systems.WHO)
        named = (
            {each.code[:3] for each in guidelines.read(assertions.parsed(text, ENGLISH)).named}
            if is_icd
            else set()
        )
        for label, title in task.labels["description"].iloc[own].items():
            system, _, code = str(label).partition(":")
            meant = [part for each in gem.targets(code) for part in each] if system == "icd9cm" else [code]
            further = task.system.further_names(code) if system == task.system.key else ()
            names = (_stems(as_name(name)) for name in [title, *further])
            if named & {each[:3] for each in meant} or any(2 * len(n & words) >= len(n) > 0 for n in names):
                found.add((number, str(label)))
    return found


def scored(task: Task, scores: results.Scores) -> pd.DataFrame:
    """Return `note`, `label` and `score` for all that a model scored on dev."""
    if task.is_full:
        ranking = Ranking.read(scores.folder, task, "dev")
    else:
        every = results.gold_and_scores(scores.folder, task, "dev")[1]
        ranking = Ranking(task.labels.index, np.broadcast_to(np.arange(every.shape[1]), every.shape), every)
    kept = ranking.places != NOTHING
    columns = {"note": kept.nonzero()[0], "label": ranking.labels[ranking.places[kept]]}
    return pd.DataFrame(columns | {"score": ranking.scores[kept]})


def outcomes(task: Task, scores: pd.DataFrame, threshold: float, is_said: Collection) -> pd.DataFrame:
    """Return each gold or given label of each note, with its `outcome`: found, wrong, or a miss's cause."""
    notes, places = task.positives["dev"].nonzero()
    gold = pd.DataFrame({"note": notes, "label": task.labels.index[places], "is_gold": True})
    rows = scores.merge(gold, how="outer")
    is_gold, is_given = rows.pop("is_gold").notna(), rows["score"] >= threshold
    rows, is_gold, is_given = (each[is_gold | is_given] for each in (rows, is_gold, is_given))
    categories = rows["label"].map({label: _category(label, task) for label in rows["label"].unique()})
    has_wrong_sibling = (is_given & ~is_gold).groupby([rows["note"], categories]).transform("any")
    is_unsaid = np.array(
        [pair not in is_said for pair in zip(rows["note"], rows["label"], strict=True)], bool
    )
    conditions = [~is_gold, is_given, rows["score"].isna(), is_unsaid, has_wrong_sibling]
    return rows.assign(outcome=np.select(conditions, [WRONG, FOUND, *CAUSES[:-1]], CAUSES[-1]))


def _category(label: str, task: Task) -> str:
    key, _, code = label.partition(":")
    if key in ("icd9cm", "icd9pcs"):
        return re.sub(r"\..*", "", label)
    return f"{key}:{code_systems.named(key, task.system).category(code)}"


def counts(task: Task, rows: pd.DataFrame, shown: Collection[str] | None = None) -> dict[str, pd.DataFrame]:
    """Count `outcomes` by cause, by label, and by pair of a missed and a wrong code of one chapter.

    With `shown`, no other label is named.
    """
    named = {}
    for label in rows["label"].unique():
        title = task.labels["description"].get(label) or labels.describe(label, own=task.system)
        named[label] = (label.partition(":")[2], title) if shown is None or label in shown else (OTHERS, "")
    rows = rows.join(pd.DataFrame(named, ["code", "description"]).T, on="label")
    is_missed = rows["outcome"].isin(CAUSES)
    rows = rows.assign(found=rows["outcome"] == FOUND, wrong=rows["outcome"] == WRONG, missed=is_missed)
    kinds = ["found", "wrong", "missed"]
    by_cause = rows["outcome"].value_counts().reindex(list(CAUSES), fill_value=0)

    by_label = rows.groupby(["code", "description"])[kinds].sum().reset_index()
    by_label = by_label.iloc[np.argsort(-(by_label["wrong"] + by_label["missed"]), kind="stable")]

    rows = rows.assign(chapter=rows["label"].map({label: task.chapter(label) for label in named}))
    rows = rows[rows["code"] != OTHERS]
    wrong = rows[rows["wrong"]].rename(columns={"code": "given", "description": "given_description"})
    pairs = rows[rows["missed"]].merge(wrong, on=["note", "chapter"])
    swaps = pairs.groupby(["code", "description", "given", "given_description"]).size()
    return {
        "causes": pd.concat([by_label[kinds].sum(), by_cause]).to_frame().T,
        "labels": by_label,
        "swaps": swaps.sort_values(ascending=False, kind="stable").reset_index(name="notes"),
    }
