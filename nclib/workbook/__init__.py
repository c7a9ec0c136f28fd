"""The workbook: a run that has been planned from its params, and whose stages the notebooks make."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nclib.errors import UserError
from nclib.params import Params, profiles, trees, variants
from nclib.store import runs
from nclib.system import imports, parallel
from nclib.workbook import inputs, notices, plan, run_json
from nclib.workbook.description import Run, Source
from nclib.workbook.stage import Stage


class Workbook(Run):
    def __init__(
        self, params: Params, base: "Workbook | None" = None, variant: str = "", sweep: str = ""
    ) -> None:
        self._inputs: inputs.Inputs = base._inputs if base else inputs.Inputs(params.out)
        source = Source(**self._inputs.source(params.data).facts)
        tied = inputs.with_open_tied(params, source.digest)
        super().__init__(tied, source, trees.decisive(tied), base, variant, sweep)
        self._was_open_for_other_files = params.data.open and not tied.data.open
        self._seed: int | None = None
        self._has_unlisted_seed = False
        if base is None:
            for each in variants.expand(tied):
                self.variants[each.name] = Workbook(each.params, self, each.name, each.entry)
            plan.describe(self, self._inputs)

    @classmethod
    def open(cls, params_path: str | Path, seed: int | None = None) -> "Workbook":
        """Open a run by its profile's name or a params file, such as the `params.yaml` that a run leaves.

        A folder that has been run keeps its own params. With a `seed`, listed in them or not, `make` makes
        only that seed's stages, and the results count them. In a notebook, this prints the `notices`.
        """
        imports.hashes()  # what the notebook has imported so far, before it can be edited
        base = cls(profiles.of_folder(params_path))
        name = base.params.variant
        if name and name not in base.variants:
            raise UserError(f"variant: the run has no variant {name} ({', '.join(base.variants) or 'none'})")
        if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            for line in [*notices.other_params(base, params_path), *base.notices()]:
                print(line)
        workbook = base.variants[name] if name else base
        return workbook if seed is None else workbook._of_seed(seed)

    def _of_seed(self, seed: int) -> "Workbook":
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise UserError(f"seed: expected a whole number from 0, got {seed!r}")
        workbook = self
        if seed not in self.params.seeds:
            base = Workbook(self.base.params.model_copy(update={"seeds": [*self.base.params.seeds, seed]}))
            workbook = base.variants.get(self.variant, base)
            workbook._has_unlisted_seed = True
        workbook._seed = seed
        return workbook

    def make(self, kind: str, work: Callable[..., Mapping[str, Any] | None], *arguments: Any) -> list[Stage]:
        """Have `work(stage, folder, *arguments)` make each stage of a kind that is not done. Return them all.

        It writes into the folder, and returns the facts for the manifest, with any curves as `history`.
        """
        stages = self.of_kind(kind)
        if self._seed is not None:  # what a variant shares is left to the base's job, which may be running
            stages = [stage for stage in stages if (stage.seed, stage.variant) == (self._seed, self.variant)]
        for stage in stages:
            if not stage.done:
                stage.make(work, *arguments)
                if parallel.rank() == 0 and not self._has_unlisted_seed:
                    self.store_description()
        if stages and self._has_unlisted_seed and self._seed is not None:
            runs.add_seed(self.params.out, self._seed)
        return stages

    def store_description(self) -> None:
        runs.claim(self.params.out)
        run_json.write(self.base, self._inputs.record())

    def notices(self) -> list[str]:
        """Return a line for each thing in the run's folder that is not as a user would take it to be."""
        lines = notices.of_run(self)
        if self._was_open_for_other_files:
            lines.append(
                "data.open was said of other files than the present ones, so the data counts as closed. "
                "If these are open too, run once with --set data.open=true."
            )
        for found in self._inputs.found.values():
            if found.unreadable:
                lines.append(
                    f"{found.unreadable}. What was made from it stays done, but cannot be made again."
                )
        return lines
