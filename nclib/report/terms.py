"""A sentence for each term of the tables, which the report sets beside the table that uses it."""

import re
from collections.abc import Iterable, Iterator

from nclib.evaluation import LABEL_ATTENTION, RETRIEVER, TFIDF
from nclib.report.titles import heading
from nclib.workbook.description import ALIGNED
from nclib.workbook.model import Model

_BASES = {  # the term for a base model, and what it means
    "backbone": ("Plain backbone", "The language model as it was downloaded, with no pretraining here."),
    "notelm_4k": ("NoteLM", "The backbone, trained further to fill in masked words of these notes."),
    **dict.fromkeys(
        ALIGNED,
        (
            "NoteContrast",
            "NoteLM after contrastive pretraining, which pulls each note towards its own set of codes.",
        ),
    ),
    RETRIEVER: ("Retriever", "Proposes each note's candidate codes, which other models can re-rank."),
    LABEL_ATTENTION: ("Label attention", "A baseline: the backbone, with an attention query for each code."),
    TFIDF: ("TF-IDF", "A baseline: a linear model on weighted word counts, with no pretraining."),
}
_METRICS = {
    "f1": ("F1", "The harmonic mean of precision and recall, at one threshold that dev chose."),
    "auc": ("AUC", "How often a right code scores above a wrong one. Chance is 50."),
    "^m[ai]cro": ("micro, macro", "Micro pools all decisions. Macro averages over codes, rare or common."),
    "^p_at": ("P@k", "Precision: the share of a note's k best codes that are right."),
    "^r_at": ("R@k", "Recall: the share of a note's right codes that are among its k best."),
    "^map": ("MAP", "Mean average precision: 100 if every note's right codes are ranked first."),
    "seen$": ("seen, unseen", "Among only the codes that a training note has, or that none has."),
    "present$": ("present", "Among only the codes that a test note has."),
    "harmonic$": ("harmonic", "The harmonic mean of macro precision and macro recall."),
}
SPLITS = {"dev, test": "Held-out notes. Dev chooses checkpoints and thresholds, and test gives these scores."}
ALIGNMENT = {
    "disparity_map": ("Disparity, maps", "How unlike the two UMAP maps are, from 0 (the same shape) to 1."),
    "disparity_vectors": ("Disparity, vectors", "The same for the full vectors."),
    "disparity_vectors_shuffled": ("Shuffled", "That of vectors which are paired at random."),
    **{
        name: (heading(name), f"The share of descriptions whose own code is {place}.")
        for name, place in (("recall_at_1", "the nearest"), ("recall_at_10", "among the ten nearest"))
    },
    "chance_at_10": ("Chance", "What R@10 would be for random vectors."),
}


def _of_model(model: Model) -> Iterator[tuple[str, str]]:
    yield _BASES[model.base]
    if model.base in ("notelm_4k", *ALIGNED):
        yield "4k, 8k", "The shorter and the longer reader: in the paper, of 4,096 and 8,192 tokens."
    if model.base == "notecontrast_8k_icd":
        yield "ICD", "Also trained to match each code with its description."
    if model.cloze:
        yield "cloze", "The prompt was first trained on silver pairs: sentences with model-labelled codes."
    if model.head is None:
        yield "no head", "Not fine-tuned: a code scores its best cosine with a sentence of the note."
    if model.head == "verbaliser":
        yield "verbaliser", 'The prompt is read by the language model\'s own words "yes" and "no".'
    if model.span:
        yield "span", "A code also scores by how well a few consecutive tokens of the note match its name."
    if model.untrained:
        yield "untrained", "Scored with no fine-tuning on the task."
    if model.from_top50:
        yield "Initialization", "Fine-tuning starts from the pretrained model, or from that of top50."
    if model.blended:
        yield "blended", "A weighted sum of that model's score and the retriever's, fitted on dev."


def explained(models: Iterable[Model], metrics: Iterable[str]) -> dict[str, str]:
    """Return the terms that these models and metrics use, each with its meaning."""
    terms = dict(term for model in models for term in _of_model(model))
    names = "\n".join(metrics)
    return terms | dict(term for part, term in _METRICS.items() if re.search(part, names, re.M))
