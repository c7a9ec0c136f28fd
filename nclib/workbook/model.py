"""Which model a stage makes, and a row of the tables shows."""

from dataclasses import dataclass, replace
from typing import Self

from nclib.evaluation import LABEL_ATTENTION, RETRIEVER, TFIDF
from nclib.params import CLOZE

_TITLES = {
    "code_encoder": "ICD-10 encoder",
    "backbone": "Plain backbone",
    "notelm_4k": "NoteLM 4k",
    "notecontrast_4k": "NoteContrast 4k",
    "notecontrast_8k": "NoteContrast 8k",
    "notecontrast_8k_icd": "NoteContrast 8k ICD",
    "notecontrast_names": "NoteContrast with names",
    "matcher": "Span matcher",
    "teacher": "Teacher",
    "chance": "Chance",
    "last_visit": "Repeat the last visit",
    "bag_of_codes": "Bag of codes",
    "without_days": "ICD-10 encoder, visits evenly spaced",
    LABEL_ATTENTION: "Label attention",
    TFIDF: "TF-IDF",
    RETRIEVER: "Retriever",
}


@dataclass(frozen=True)
class Model:
    """It prints as its name in `metrics.csv`, such as notecontrast_8k_icd_cloze_span@siglip."""

    base: str  # a pretrained model, or a baseline
    cloze: bool = False
    head: str | None = "linear"  # or the class of the user's own; None codes by the aligned space alone
    span: bool = False
    untrained: bool = False
    from_top50: bool = False
    blended: bool = False
    variant: str = ""  # or the run, where several are compared

    @classmethod
    def from_params(cls, listed: str) -> Self:
        """Return an entry of a list of `models`."""
        return cls(listed.removesuffix(CLOZE), cloze=listed.endswith(CLOZE))

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        name = "_".join([self.base, *(name for name, _ in self._additions())])
        return f"{name}@{self.variant}" if self.variant else name

    @property
    def title(self) -> str:
        title = ", ".join([_TITLES.get(self.base, self.base), *(title for _, title in self._additions())])
        return f"{title} @{self.variant}" if self.variant else title

    def plainer(self) -> list[Self]:
        """Return it without its last addition, then without its last two, and so on."""
        found = [self]
        for field in ("blended", "from_top50", "untrained", "span", "head", "cloze"):
            plain = getattr(Model(self.base), field)
            if getattr(self, field) != plain:
                found.append(replace(found[-1], **{field: plain}))
        return found[1:]

    def _additions(self) -> list[tuple[str, str]]:
        """Return what it adds to its base, as its name and as its title spell it."""
        additions = []
        if self.cloze:
            additions.append(("cloze", "cloze"))
        if self.head is None:
            additions.append(("no_head", "no head"))
        elif self.head.lower() != "linear":
            additions.append((self.head.lower(), self.head))
        if self.span:
            additions.append(("span", "span"))
        if self.untrained:
            additions.append(("untrained", "untrained"))
        if self.from_top50:
            additions.append(("from_top50", "from top50"))
        if self.blended:
            additions.append(("mixed", "blended with the retriever"))
        return additions
