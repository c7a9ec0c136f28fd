"""How a run's base and its variants come to share a stage: two that would give one result are one object."""

import hashlib
import json
from collections.abc import Iterable

from nclib.stages import Stage

_ONLY_CHECKED = ("heads", "max_length", "slots", "name_words")  # by a labels stage; they change no label


class Sharing:
    """The stages that one workbook has described, and those of its predecessors that it may use."""

    def __init__(self, base: "Sharing | None" = None) -> None:
        self._offered: dict[str, Stage] = base._offered if base else {}  # by the base and earlier variants
        self._results: dict[Stage, str] = base._results if base else {}  # equal where the results would be
        self._described = dict(self._offered)

    def equal_of(self, stage: Stage) -> Stage:
        """Return the first stage that was described with these params, seed and inputs."""
        key = self._key(stage, stage.settings)
        if key not in self._described:
            ignored = _ONLY_CHECKED if stage.section == "task" else ()
            self._results[stage] = self._key(
                stage, {k: v for k, v in stage.settings.items() if k not in ignored}
            )
            self._described[key] = stage
            stage.locate()
        return self._described[key]

    def offer(self, planned: Iterable[Stage]) -> None:
        """Let later variants use these stages, which some job is going to make."""
        self._offered |= {self._key(stage, stage.settings): stage for stage in planned}

    def _key(self, stage: Stage, settings: dict) -> str:
        assert stage.slot
        inputs = [self._results[need] for need in stage.needs]
        recipe = [stage.slot.path, stage.seed, stage.source_digest, inputs, settings]
        return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
