"""How tables and figures spell a model's name."""

_TITLES = {  # each part of a model's name and its spelling, replaced in this order
    "code_encoder": "ICD-10 encoder",
    "notelm_": "NoteLM ",
    "notecontrast_": "NoteContrast ",
    "_icd": " ICD",
    "_verbaliser": ", verbaliser",
    "_span": ", span",
    "_untrained": ", untrained",
    "_from_top50": ", from top50",
    "_mixed": ", blended with the retriever",
    "label_attention": "Label attention",
    "tfidf": "TF-IDF",
    "first_stage": "Retriever",
}


def title_of(model: str) -> str:
    for part, title in _TITLES.items():
        model = model.replace(part, title)
    return model
