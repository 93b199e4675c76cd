"""`chalk export`."""

import enum
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from chalk.cli import note
from chalk.sdk import NoTokenIds, Result, UsageError, find_project, find_runs, newest_first, read_events, to_json
from chalk_export import atif, chat
from chalk_export.turns import Json, gather, tool_definitions

_AUDIT = "audit.json"


class Format(enum.StrEnum):
    ATIF = "atif"
    CHAT = "chat"
    SEQUENCES = "sequences"


def export(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A run, or a folder of runs. Default: the newest batch.")
    ] = None,
    format: Annotated[Format, typer.Option("--format", case_sensitive=False, help="What to write.")] = Format.ATIF,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="A file, or with no suffix, a folder for a file a run."),
    ] = None,
) -> None:
    """Write runs as ATIF trajectories, or as chat messages or token sequences with rewards, one JSON object a line."""
    top = (folder or _newest_batch()).resolve()
    records = _records(top, format)
    if output is None:
        sys.stdout.writelines(_line(record) for _, record in records)
    elif output.is_dir() or not output.suffix:
        for run, record in records:
            target = output / run.relative_to(top.parent if run == top else top)
            target.mkdir(parents=True, exist_ok=True)
            (target / ("trajectory.json" if format is Format.ATIF else f"{format}.json")).write_text(_line(record))
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        draft = output.with_name(f".{output.name}.{os.getpid()}")
        try:
            with open(draft, "w") as file:
                file.writelines(_line(record) for _, record in records)
            draft.replace(output)
        finally:
            draft.unlink(missing_ok=True)


def _newest_batch() -> Path:
    runs = find_project(Path.cwd()) / "runs"
    batches = newest_first(runs)
    if not batches:
        raise UsageError(f"{runs} has no batch. Name a folder of runs, or make one with `chalk run`.")
    return batches[0]


def _runs(top: Path) -> Iterator[Path]:
    for run in find_runs(top):
        # An audit's scripted cheats must not reach training data unless that folder is asked for.
        if top in (run, run.parent) or not (run.parent / _AUDIT).exists():
            yield run


def _records(top: Path, format: Format) -> Iterator[tuple[Path, Json]]:
    written = 0
    unscored = 0
    lacking_ids: list[str] = []
    for run in _runs(top):
        try:
            record = _record(run, format)
        except NoTokenIds as problem:
            lacking_ids.append(str(problem))
            continue
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{run} is damaged ({error}). Move it away, and export again.") from None
        if record is None:
            unscored += 1
            continue
        written += 1
        yield run, record
    if not written and lacking_ids:
        raise UsageError(lacking_ids[0])
    if not written:
        raise UsageError(f"{top} holds no run with a result to export. Name a folder that `chalk run` wrote.")
    note(f"Exported {written} runs." + (f" Left out {unscored} with no score." if unscored else ""))
    if lacking_ids:
        note(f"Left out {len(lacking_ids)} for lack of token ids. {lacking_ids[0]}")


def _record(run: Path, format: Format) -> Json | None:
    """None for a run that has no result, or no score where the format needs a reward."""
    result = Result.read(run)
    if not result or (format is not Format.ATIF and result.score is None):
        return None
    if format is Format.SEQUENCES:
        sequences = [vars(sequence) for sequence in result.sequences]
        return chat.outcome(result) | {"seed": result.seed, "sequences": sequences}
    events = list(read_events(run))
    turns = gather(events)
    if not turns:
        return None
    if format is Format.ATIF:
        return atif.trajectory(result, turns, tool_definitions(events))
    return chat.conversation(result, turns, tool_definitions(events))


def _line(record: Json) -> str:
    text = to_json(record)
    if "\\ud" in text:  # half of a surrogate pair, which strict parsers refuse
        text = to_json(json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace")))
    return text + "\n"
