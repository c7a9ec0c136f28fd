"""One stage's folder and manifest, and the rule for when it is done."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from nclib.errors import UserError
from nclib.evaluation.results import Scores
from nclib.params import Compute
from nclib.store import contents, integrity, migrate, provenance, runs, saves
from nclib.store.contents import MANIFEST
from nclib.store.places import Place
from nclib.store.runs import PROGRESS_LOG, TENSORBOARD, UNFINISHED
from nclib.store.saves import SAVES
from nclib.system import digests, files, logs, parallel, spreadsheets
from nclib.workbook import notebooks
from nclib.workbook.model import Model

FORMAT = 1  # of the manifest, and of the plain tables that lie beside it
LOCK, REDO = ".lock", ".again"  # in a stage's folder; nothing hidden is part of its result
LEFTOVERS = (".rank_*", ".scratch-*", ".*.draft", ".tmp??????")  # the last are safetensors' own drafts
LOCK_SECONDS = 10  # a run that was just stopped may still be saving
PACKAGES = ("notecontrast-workbook", "torch", "transformers", "datasets", "scikit-learn", "umap-learn")

Examples = Literal[
    "histories", "notes", "pairs", "descriptions", "names", "spans", "prompts", "segments", "clozes"
]


@cache
def _lock(folder: Path) -> FileLock:
    """Return the folder's lock. A process reuses it, so that an interrupted cell can be run again."""
    return FileLock(folder / LOCK, thread_local=False)


class Training(NamedTuple):
    """What a stage trains on, from which its cost is estimated and its hyperparameters are tabled."""

    schedule: Any  # its section of the params
    examples: Examples
    max_length: int | None = None  # tokens, at which an example is cut


@dataclass(eq=False)
class Stage:
    kind: str  # which row of the table it is from
    name: str
    notebook: str
    place: Place
    settings: dict[str, Any]  # the params that its result depends on
    model: Model
    needs: tuple["Stage", ...] = ()
    starts_from: "Stage | None" = None  # the one among them whose model it goes on with
    seed: int | None = None
    source_digest: str | None = None  # of the user's files that it reads
    unreadable: str = ""  # why it cannot be made again, if those files are gone
    section: str = ""  # of the params that its settings come from
    training: Training | None = None
    reads_notes: bool = False  # or other text, with an encoder: it wants a GPU though it trains nothing
    task: str | None = None
    has_row: bool = False  # in that task's tables
    grid: Literal["", "trial", "choice"] = ""  # its part in a grid search
    on_request: bool = False  # only a notebook that the user runs makes it, as with a variant's explorer
    is_closed: bool = False  # its data is, which a copy of its folder must still be able to tell
    compute: Compute = field(default_factory=Compute)
    watched: tuple[Path, ...] = ()  # files besides the code whose change marks its result as older
    is_to_redo: bool = False
    _started_under: dict[str, Any] = field(default_factory=dict, repr=False)
    _made_by: dict[str, Any] = field(default_factory=dict, repr=False)
    _began: float = field(default=0.0, repr=False)
    _earlier_seconds: float = field(default=0.0, repr=False)
    _display: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.folder = self.home  # it differs while a result is being replaced, or awaits restoring
        self.notebook_path = notebooks.path_of(self.notebook)  # the copy that would run now

    @property
    def variant(self) -> str:
        """Return the name of the variant that it belongs to, which is empty for the base."""
        return self.place.variant

    @property
    def home(self) -> Path:
        return self.place.under()

    @property
    def label(self) -> str:
        return f"{self.name}@{self.variant}" if self.variant else self.name

    @property
    def is_of_a_seed(self) -> bool:
        """Say whether it is made once for each of the run's seeds."""
        return self.folder.name.startswith("seed_")

    @property
    def title(self) -> str:
        return f"{self.label}, seed {self.seed}" if self.is_of_a_seed else self.label

    @property
    def trains(self) -> bool:
        return self.training is not None

    @property
    def is_model_labelled(self) -> bool:
        """Return whether silver pairs or the lexicon went into it, directly or through an earlier stage."""
        return self.kind in ("silver_pairs", "notecontrast_names") or any(
            stage.is_model_labelled for stage in self.needs
        )

    @property
    def manifest(self) -> dict[str, Any]:
        """Return the manifest, which is empty until the stage has finished."""
        manifest = integrity.read_manifest(self.folder, f"move its folder away to run {self.title} again")
        if not manifest:
            return {}
        if manifest["format"] > FORMAT:
            path = self.folder / MANIFEST
            raise UserError(f"{path} is in format {manifest['format']}: upgrade notecontrast-workbook")
        for stage in self.needs:
            if stage.name == migrate.UNNAMED_INPUT.get(self.name):
                manifest = migrate.with_input(manifest, stage.name, stage.manifest)
        return migrate.record(migrate.blend(manifest, self.settings))

    @property
    def damage(self) -> str:
        """Say which of its files is missing or has changed since it finished. It is empty if none."""
        return integrity.damage(self.folder, manifest) if (manifest := self.manifest) else ""

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest["facts"]

    @property
    def history(self) -> pd.DataFrame:
        return spreadsheets.read(self.require() / "history.csv")

    @property
    def scores(self) -> Scores:
        """Return where the model's dev and test scores lie, with the threshold that dev chose."""
        return Scores(self.model.name, self.seed, self.require(), self.facts["threshold"])

    @property
    def recipe(self) -> dict[str, Any]:
        """Return all that decides the result: params, seed and the digests of the inputs."""
        inputs = {stage.title: stage.manifest["digest"] for stage in self.needs}
        if self.variant:  # so that equal recipes are equal, whichever variant they are in
            inputs = {re.sub("@[^,]*", "", title): value for title, value in inputs.items()}
        if self.source_digest:
            inputs["source"] = self.source_digest
        return {"params": self.settings, "seed": self.seed, "inputs": inputs}

    @property
    def done(self) -> bool:
        """Return whether it has finished under these params, from the present inputs, and is intact."""
        return self._is_done({})

    def _is_done(self, known: dict["Stage", bool]) -> bool:
        if self not in known:  # many stages need the same few
            manifest = {} if self.is_to_redo else self.manifest
            is_ready = bool(manifest) and all(stage._is_done(known) for stage in self.needs)
            is_current = is_ready and all(manifest[key] == value for key, value in self.recipe.items())
            known[self] = is_current and not integrity.damage(self.folder, manifest)
        return known[self]

    @property
    def changed_code(self) -> list[str]:
        """Name the user's notebook and files that have changed since they made the result that is there."""
        manifest = self.manifest
        if "changed_code" in manifest:  # as it was when it was shared
            return manifest["changed_code"]
        return self._changed_since(manifest) if manifest else []

    def _changed_since(self, made: dict[str, Any]) -> list[str]:
        is_a_copy = notebooks.is_a_copy(self.notebook_path)
        return provenance.changed(made, self.place.out, self.notebook_path, is_a_copy)

    def locate(self) -> None:
        """Point `folder` at a result with this very recipe, if its own folder has none and another does."""
        self.is_to_redo = (self.home / REDO).exists()
        self.folder = self.home
        kept = [folder for folder in self.place.kept() if folder != self.home]
        if kept and not self.done:
            for folder in kept:
                self.folder = folder
                with suppress(UserError):  # a damaged one is passed over
                    if self.done:
                        return
            self.folder = self.home

    def plan_redo(self) -> None:
        """Take it as not done, in this process alone."""
        self.is_to_redo = True
        self.folder = self.home

    def redo(self) -> None:
        """Have it made again from its start, with its params as they are. Its result stays until then."""
        self.require_makeable()  # or the mark would leave it, and all that follows it, undone for good
        self.plan_redo()
        self._claim()
        (self.home / REDO).touch()
        _delete(self.home, f"{SAVES}/*")

    def _claim(self) -> None:
        self.place.require_own()
        runs.claim(self.place.out)
        self.home.mkdir(parents=True, exist_ok=True)

    def require(self) -> Path:
        """Return the folder to read from, or raise if the stage is not done."""
        if not self.done:
            if damage := self.damage:
                raise UserError(f"{damage}; put it back, or run {self.notebook} to make {self.title} again")
            for stage in self.needs:
                stage.require()
            raise UserError(f"{self.title} is not done under these params: run {self.notebook} first")
        return self.folder

    def make(self, work: Callable[..., Mapping[str, Any] | None], *arguments: Any) -> None:
        folder = self.start()
        with logs.sent_to(self.report, self._warn):
            facts = work(self, folder, *arguments)
        self.finish(**facts or {})

    def require_makeable(self) -> None:
        if self.unreadable:
            raise UserError(f"{self.unreadable}, and {self.title} is to be made from it")
        self.place.require_own()

    def start(self) -> Path:
        """Return the folder to write in. Until `finish` the stage is locked, and an older result stays.

        Under torchrun every rank runs the notebook, so all but the first get a folder that is thrown away.
        """
        for stage in self.needs:
            stage.require()
        self.require_makeable()
        self._started_under = self.recipe
        self._began = time.monotonic()
        self._earlier_seconds = 0.0
        self._made_by = provenance.record(self.place.out, self.notebook_path, self.watched)
        home = self.folder = self.home
        if parallel.rank() == 0:
            self._claim()
            try:
                _lock(home).acquire(timeout=LOCK_SECONDS)
            except Timeout:
                raise UserError(f"another run is writing to {home}") from None
            _delete(home, *LEFTOVERS)
            if (home / MANIFEST).exists():
                self.place.draft()
            self.report("started")
            self._take_up_saves()
        parallel.barrier()
        if (home / MANIFEST).exists():
            self.folder = self.place.under(UNFINISHED)
        folder = self.folder / f".rank_{parallel.rank()}" if parallel.rank() else self.folder
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def seconds(self) -> float:
        """Return how long the work on it has taken so far, with that of the attempts that it resumes."""
        return self._earlier_seconds + time.monotonic() - self._began

    def _take_up_saves(self) -> None:
        """Leave only this recipe's saves in its folder, and go on with their time and record of code."""
        (self.home / SAVES).mkdir(exist_ok=True)
        saves.put_by(self.home, self.place.out, self.place.path, unless=self._started_under)
        saves.bring_back(self.home, self.place.out, self.place.path, self._started_under)
        own = [saved for saved in saves.records(self.home).values() if saved["recipe"] == self._started_under]
        if not own:
            return
        latest = max(own, key=lambda saved: saved["stage_seconds"])
        self._earlier_seconds = latest["stage_seconds"]
        self._made_by = provenance.continued(latest, self._made_by)
        if changed := self._changed_since(latest):
            advice = f"to train from the start, run with --again {self.label}"
            self.report(f"warning: {', '.join(changed)} changed after the saved steps were taken; {advice}")

    @property
    def attempt(self) -> dict[str, Any]:
        """Return what a resume save records of the stage."""
        return {
            "recipe": self._started_under or self.recipe,
            "stage_seconds": self.seconds,
            **self._code_so_far(),
        }

    def _code_so_far(self) -> dict[str, Any]:
        """Return the record of the code from the start, with the files that have been imported since."""
        now = provenance.record(self.place.out, self.notebook_path, ())
        return provenance.continued(self._made_by, now) if self._made_by else now

    def save_path(self, phase: str) -> Path:
        """Return the file in which training keeps its latest state until the stage has finished."""
        return self.home / SAVES / f"{phase or 'training'}.safetensors"

    def finish(self, history: pd.DataFrame | None = None, **facts: Any) -> None:
        """Write the training curves, if any, and then the manifest, last and at once."""
        parallel.barrier()
        if parallel.rank() == 0:
            if history is not None:
                spreadsheets.write(history, self.folder / "history.csv", index=False)
            seconds = self.seconds
            self._write_manifest(seconds, facts)
            _delete(self.folder, *LEFTOVERS)
            _delete(self.home, SAVES, REDO)
            if self.folder != self.home:
                self.place.commit()
            _lock(self.home).release(force=True)
            self.report(f"done in {seconds / 60:.1f} min")
        self.folder = self.home
        self.is_to_redo = False
        parallel.barrier()

    def report(self, line: str) -> None:
        """Append to the log that `notecontrast run` shows. A notebook shows only the latest line."""
        from IPython import get_ipython  # a command that only reads a run need not wait for it
        from IPython.display import Pretty, display

        line = f"{time.strftime('%H:%M:%S')} {self.title}: {line}"
        if parallel.rank() == 0 and runs.is_run(self.place.out):
            log = self.place.out / PROGRESS_LOG
            log.parent.mkdir(exist_ok=True)
            with log.open("a", encoding="utf-8") as file:
                print(line, file=file)
        if self._display:
            self._display.update(Pretty(line))
        elif get_ipython():
            self._display = display(Pretty(line), display_id=True)

    def _warn(self, line: str) -> None:
        self.report(line)
        print(line)  # so that it stays on the notebook's page

    def _write_manifest(self, seconds: float, facts: dict[str, Any]) -> None:
        written = contents.of(self.folder)
        for path in written:
            files.follow_umask(path)
            files.flush(path)
        manifest = {
            "format": FORMAT,
            "stage": self.name,
            **self._started_under,  # not the inputs as they are now: another run may have replaced them
            "digest": digests.digest(written),
            "files": integrity.listing(self.folder),
            "versions": {package: version(package) for package in PACKAGES},
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds, 1),
            "facts": facts,
            **({"model_labelled": True} if self.is_model_labelled else {}),
            **({"closed": True} if self.is_closed else {}),
            **self._code_so_far(),
        }
        with files.replacing(self.folder / MANIFEST) as draft:
            draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def restore(stages: Iterable[Stage]) -> None:
    """Bring each result that `locate` found elsewhere into its stage's own folder."""
    away = [stage for stage in stages if stage.folder != stage.home and stage.done]
    for stage in away:  # all are fetched first, since one may lie in another's folder
        stage.folder = stage.place.draft(copy_of=stage.folder)
    for stage in away:
        stage.place.commit()
        stage.folder = stage.home
        shutil.rmtree(stage.place.under(TENSORBOARD), ignore_errors=True)  # the curves are the other result's


def _delete(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for path in folder.glob(pattern):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
