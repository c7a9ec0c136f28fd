"""Coding with no head: a label's score for a note is a cosine in a model's own space."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nclib.data.sequences import Icd9Mapping
from nclib.embed.embedding import NoteContrast
from nclib.intake import gem
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder


@dataclass
class Space:
    """One model's vectors of labels and of texts. It reads each text once, whichever task asks."""

    model: NoteContrast
    mapping: Icd9Mapping
    _vectors: dict[str, np.ndarray] = field(default_factory=dict)

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, width]. An empty text has no vector, and gets zeros."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            zeros = np.zeros(checkpoints.note_encoder(self.model.model).width, np.float32)
            for text, vector in zip(new, self.model.embed_notes(new)["vector"], strict=True):
                self._vectors[text] = zeros if vector is None else vector
        return np.stack([self._vectors[text] for text in texts])

    def of_labels(self, descriptions: pd.Series) -> np.ndarray:
        """Return [labels, width], for descriptions that are indexed by label.

        A label's vector is that of its code, or the mean over its ICD-10 targets. One that the model has no
        code for, such as a procedure, gets the vector of its description.
        """
        if not isinstance(self.model.model, DualEncoder):
            return self.of_texts(list(descriptions))
        vocabulary, codes = self.model.model.codes.vocabulary, {}
        for label in descriptions.index:
            targets = gem.alternatives(label, self.mapping, vocabulary.system)
            codes[label] = [code for each in targets for code in each if vocabulary.id_of(code) is not None]
        wanted = sorted({code for each in codes.values() for code in each})
        of_code = dict(zip(wanted, self.model.embed_codes(wanted)["vector"], strict=True))
        vectors = {
            label: np.mean([of_code[code] for code in each], 0) for label, each in codes.items() if each
        }
        if len(others := descriptions.drop(list(vectors))):
            vectors |= dict(zip(others.index, self.of_texts(list(others)), strict=True))
        stacked = np.stack([vectors[label] for label in descriptions.index])
        return stacked / np.linalg.norm(stacked, axis=1, keepdims=True)
