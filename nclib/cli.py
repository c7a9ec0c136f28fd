"""The `notecontrast` command. Each action imports what it needs, which spares the others seconds."""

import argparse
import json
import os
import shlex
import sys
import webbrowser
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nclib.errors import UserError
from nclib.system import logs


def _say(line: str) -> None:
    logs.to_stderr(f"notecontrast: {line}")


def _run(arguments: argparse.Namespace) -> None:
    from nclib.params import profiles
    from nclib.run import runner

    if arguments.card and not arguments.dry_run:
        raise UserError("--card is for --dry-run; compute.slurm.gpu_model asks a cluster for one")
    stand_in: Any = nullcontext([])
    if arguments.dry_run and (layout := profiles.mimic_without_path(arguments.profile, arguments.set)):
        from nclib.run import without_data

        print(without_data.NOTICE)
        stand_in = without_data.stand_in(layout)
    with stand_in as more:
        params = profiles.load(arguments.profile, [*arguments.set, *more], arguments.out)
        runner.run(params, arguments.until, arguments.dry_run, arguments.again, arguments.card)


def _compare(arguments: argparse.Namespace) -> None:
    from nclib.run import compare

    print(
        compare.write(arguments.runs, arguments.out),
        f"This is {arguments.out / 'comparison.md'}, with the plots beside it.",
        sep="\n",
    )


def _check(arguments: argparse.Namespace) -> None:
    from nclib.params import profiles
    from nclib.run import check
    from nclib.system import stops

    params = profiles.load(arguments.profile, arguments.set, arguments.out)
    progress = logs.to_stderr if sys.stderr.isatty() else logs.silent  # the findings list the warnings
    # A stop, such as a scheduler's time limit, must clear the scratch copy of the notes.
    with stops.on_stop(), logs.sent_to(progress, warn=logs.silent):
        findings = check.run(params)
    print(json.dumps(findings) if arguments.json else check.in_words(findings))


def _score(arguments: argparse.Namespace) -> None:
    from nclib.intake import scoring

    with logs.sent_to(logs.to_stderr):
        scores = scoring.score_files(arguments.gold, arguments.ranked)
    print(json.dumps(scores) if arguments.json else "\n".join(f"{k:<16}{v:.4f}" for k, v in scores.items()))


def _code(arguments: argparse.Namespace) -> None:
    from nclib.coder import note_files
    from nclib.system import outputs

    _allow_own_code(arguments.profile)
    if arguments.out:
        outputs.require_outside(arguments.out, arguments.model.expanduser())
    with outputs.locked(arguments.out) if arguments.out else nullcontext(), logs.sent_to(_say):
        note_files.code(
            arguments.model,
            arguments.notes,
            arguments.top,
            arguments.json,
            arguments.out,
            arguments.all_mentions,
        )


def _evaluate(arguments: argparse.Namespace) -> None:
    from nclib.params import profiles, variants
    from nclib.system import stops

    params = profiles.load(arguments.profile, arguments.set)
    from nclib.run import evaluate  # torch takes seconds, so a mistake in the params is reported first

    variants.allow_own_code(params)
    _allow_own_code(arguments.own_code)
    with stops.on_stop(), logs.sent_to(logs.to_stderr):
        found = evaluate.run(arguments.coder, params, arguments.all_mentions)
    lines = (
        f"{key:<20}{round(value, 4) if isinstance(value, float) else value}" for key, value in found.items()
    )
    print(json.dumps(found) if arguments.json else "\n".join(lines))


def _embed(arguments: argparse.Namespace) -> None:
    table, out = getattr(arguments, "table", None), arguments.out
    if out.suffix.lower() != ".parquet":
        raise UserError(f"--out {out}: give a name that ends in .parquet")
    from nclib.params import profiles

    is_a_profile = arguments.what == "patients" and profiles.is_profile(arguments.table)
    if table and not (is_a_profile or table.exists()):  # before torch has taken its seconds
        raise UserError(f"{table} is not a file")
    from nclib.embed import embedding, vector_files
    from nclib.system import outputs

    outputs.require_outside(out, arguments.model.expanduser())
    vector_files.require_writable(out, [table] if table else [])
    _allow_own_code(arguments.profile)
    model = embedding.NoteContrast.load(arguments.model)
    if arguments.what == "notes":
        parts: Iterable = model.note_batches(arguments.table)
    elif arguments.what == "codes":
        parts = [model.embed_codes(" ".join(arguments.codes) or None)]
    else:
        keys = arguments.system, arguments.date_order, arguments.day_numbers, arguments.format
        parts = [model.embed_patients(arguments.table, arguments.as_of, *keys)]
    count = vector_files.write(parts, out)
    print(f"Wrote {count:,} {'vector' if count == 1 else 'vectors'} to {out}")


def _explore(arguments: argparse.Namespace) -> None:
    from nclib.explorer import alone

    _allow_own_code(arguments.profile)
    out = arguments.out or Path("explorer.html")
    alone.write(arguments.model, out)
    print(f"Wrote {out}. Open it in a browser; it needs no network.")
    if sys.stdout.isatty() and not arguments.out and (sys.platform != "linux" or os.getenv("DISPLAY")):
        webbrowser.open(out.resolve().as_uri())


def _allow_own_code(profile: str | None) -> None:
    if profile:
        from nclib.params import profiles, variants

        variants.allow_own_code(profiles.of_folder(profile))


def _export(arguments: argparse.Namespace) -> None:
    from nclib.embed import export

    print(export.write(arguments.checkpoint, arguments.folder))


def _init(arguments: argparse.Namespace) -> None:
    from nclib.workbook import notebooks

    kept = notebooks.install(arguments.folder, arguments.update)
    print(f"A run that starts in {arguments.folder.resolve()} now uses its notebooks/ and params/.")
    if kept:
        print(f"Your {len(kept)} notebooks of another release are now in {kept[0].parent}.")


def _share(arguments: argparse.Namespace) -> None:
    from nclib.run import share

    print(share.write(arguments.folder, arguments.out, arguments.weights))


def _clean(arguments: argparse.Namespace) -> None:
    from nclib.run import clean

    print(clean.run(arguments.folder, arguments.yes))


def _trust(arguments: argparse.Namespace) -> None:
    from nclib.params import profiles

    files = profiles.trust_run(arguments.folder)
    print(*([f"Trusted {file}" for file in files] or ["That run names no code."]), sep="\n")


def _simulate(arguments: argparse.Namespace) -> None:
    from nclib.simulate import rehearsal

    folder = arguments.folder
    rehearsal.write(folder, arguments.layout, arguments.patients, arguments.seed)
    second = "data.format=tables" if arguments.layout == "tables" else f"data.lists_path={folder / 'lists'}"
    settings = shlex.join(["--set", f"data.path={folder}", "--set", second])
    print(f"Wrote {arguments.patients:,} simulated patients. To use them, add: {settings}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="notecontrast", description="NoteContrast as ordered notebooks.")
    parser.add_argument("--version", action="version", version=version("notecontrast-workbook"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable, about: str) -> Callable:
        """Add a command, and return the function that adds its arguments."""
        subparser = commands.add_parser(name, help=about)
        subparser.set_defaults(command=action)
        return subparser.add_argument

    add = command("run", _run, "run every stage and seed that is not done yet")
    add("profile", metavar="PROFILE", help="a YAML file, or a name such as smoke, demo, codiesp or paper")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as seeds=7,11")
    add("--out", type=Path, metavar="DIR", help="default: outputs/<profile>")
    add("--until", metavar="NOTEBOOK", help="stop after this notebook, such as 04_contrastive")
    add("--again", action="append", default=[], metavar="STAGE", help="redo this finished notebook or stage")
    add("--dry-run", action="store_true", help="check the params, list what would run and its cost")
    add("--card", metavar="NAME", help="with --dry-run, estimate the hours for this GPU, such as H100")

    add = command("compare", _compare, "set runs side by side, each against the first")
    add("runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, such as outputs/demo")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder, for the tables and plots")

    add = command("check", _check, "read the data and say what is in it; train nothing")
    add("profile", metavar="PROFILE", help="as for run")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as data.path=x")
    add("--out", type=Path, metavar="DIR", help="the run's folder; scratch files go beside it")
    add("--json", action="store_true", help="print one JSON object")

    add = command("score", _score, "score any system's ranked codes")
    add("gold", type=Path, metavar="GOLD.tsv", help="two columns: note, code")
    add("ranked", type=Path, metavar="RANKED.tsv", help="the same, each note's best code first")
    add("--json", action="store_true", help="print one JSON object")

    add = command("code", _code, "give notes their codes, with evidence")
    add("model", type=Path, metavar="MODEL", help="icd10cm, a coder's folder, or a fine-tuned stage's")
    add(
        "notes",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a note as text or HTML, a folder of those, or a table",
    )
    add("--top", type=int, metavar="K", help="the best K codes, whatever the threshold")
    add("--all-mentions", action="store_true", help="every affirmed condition, and not only those to bill")
    add("--json", action="store_true", help="print JSON Lines, a note a line")
    add("--out", type=Path, metavar="F", help="write a .csv, .tsv, .parquet or .jsonl; a killed job resumes")
    add("--profile", metavar="PROFILE", help="names your own code, if the model has any")

    add = command("evaluate", _evaluate, "score a coder on another labelled set")
    add("coder", type=Path, metavar="CODER", help="as MODEL is for code")
    add("profile", metavar="PROFILE", help="names the data, as for run")
    add("--profile", dest="own_code", metavar="PROFILE", help="names your own code, if the model has any")
    add("--all-mentions", action="store_true", help="as for code")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as data.path=x")
    add("--json", action="store_true", help="print one JSON object")

    embed = commands.add_parser("embed", help="turn notes, codes or patients into vectors")
    kinds = embed.add_subparsers(dest="what", required=True)
    adders = {what: kinds.add_parser(what).add_argument for what in ("notes", "codes", "patients")}
    embed.set_defaults(command=_embed)
    for add in adders.values():
        add(
            "model",
            type=Path,
            metavar="MODEL",
            help="icd10cm, or a stage such as outputs/demo/notecontrast_8k",
        )
        add("--out", type=Path, required=True, metavar="F.parquet", help="gets the columns id and vector")
        add("--profile", metavar="PROFILE", help="names your own code, if the model has any")
    adders["notes"]("table", type=Path, metavar="TABLE", help="has text, and note_id, id or encounter_id")
    adders["codes"]("codes", nargs="*", metavar="CODE", help="default: all that the model knows")
    add = adders["patients"]
    add(
        "table", type=Path, metavar="SOURCE", help="a table of codes, a folder in some --format, or a profile"
    )
    add("--format", choices=["tables", "mimic3", "mimic4", "meds", "omop"], help="default: tables")
    add(
        "--as-of",
        metavar="DATE",
        help="use nothing after this day, or after each patient's day in this table",
    )
    add("--system", choices=["icd10cm", "icd9cm"], help="of the codes whose row does not say")
    add("--date-order", choices=["day_first", "month_first"], help="of dates such as 03/04/2020")
    add("--day-numbers", choices=["spreadsheet", "sas", "r"], help="whose count of days a date like 21915 is")

    add = command("explore", _explore, "write a page with the maps of a model's codes")
    add("model", type=Path, metavar="MODEL", help="icd10cm, or a stage such as outputs/demo/notecontrast_8k")
    add(
        "--out",
        type=Path,
        metavar="F.html",
        help="default: explorer.html, which is opened if there is a screen",
    )
    add("--profile", metavar="PROFILE", help="names your own code, if the model has any")

    add = command("export", _export, "write a note encoder for stock (sentence-)transformers")
    add("checkpoint", type=Path, metavar="STAGE_DIR", help="such as outputs/demo/notecontrast_8k")
    add("folder", type=Path, metavar="DIR", help="a new or empty folder")

    add = command("init", _init, "copy the notebooks and params, to edit them")
    add("folder", type=Path, metavar="DIR")
    add("--update", action="store_true", help="replace notebooks of another release, and keep those aside")

    add = command("share", _share, "copy what of a run may leave the premises")
    add("folder", type=Path, metavar="DIR", help="a run's folder, such as outputs/demo")
    add("out", type=Path, metavar="OUT", help="a new folder")
    add("--weights", action="store_true", help="also take the trained models and the coder")

    add = command("clean", _clean, "list the results that a run has replaced, and delete them if told to")
    add("folder", type=Path, metavar="DIR", help="a run's folder, such as outputs/demo")
    add("--yes", action="store_true", help="delete them for good")

    add = command("trust", _trust, "let the code that someone else's run names be executed")
    add("folder", type=Path, metavar="DIR", help="the run's folder, or its params file")

    add = command("simulate", _simulate, "write simulated files in MIMIC's layout with lists, or as tables")
    add("layout", choices=["mimic3", "mimic4", "tables"])
    add("folder", type=Path, metavar="DIR")
    add("--patients", type=int, default=1000, metavar="N", help="default: 1000")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        _say("interrupted; a run resumes with the same command")
        return 130
    return 0
