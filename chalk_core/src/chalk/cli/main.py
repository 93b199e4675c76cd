"""The `chalk` command, and its one error boundary."""

import contextlib
import errno
import itertools
import os
import pkgutil
import signal
import sys
from pathlib import Path

from chalk.cli.terminal import note
from chalk.protocol.errors import ChalkError, Exit
from chalk.protocol.garbage import without_collection


def _give_a_head_start(command: str, words: list[str]) -> None:
    """Let the backend that the command will probably use get ready, while typer and the command are imported."""
    from chalk.engine.registry import builtin_tools, registry

    wanted = next((entry.starts_sandboxes for entry in registry().all("commands") if entry.name == command), False)
    if isinstance(wanted, tuple):
        wanted = any(word in wanted for word in words[:1])
    if not wanted or {"-h", "--help"} & set(words):
        return
    from chalk.engine.settings import Settings, find_project

    flags = dict(itertools.pairwise(part for word in words for part in word.split("=", 1)))
    # The command itself meets any of these errors again, and reports it.
    with contextlib.suppress(ChalkError, ImportError, OSError):
        settings = Settings.load_harmless(find_project(Path.cwd()), backend=flags.get("--backend"))
        backends = [entry for entry in registry().all("sandbox_backends") if settings.backend in (None, entry.name)]
        if backends and backends[0].head_start:
            pkgutil.resolve_name(backends[0].head_start)(builtin_tools())


def main() -> None:
    try:
        first = next(iter(sys.argv[1:]), "-")
        with without_collection():
            _give_a_head_start(first, sys.argv[2:])
            from chalk.cli.app import build_app

            app = build_app(None if first.startswith("-") else first)
        app(prog_name="chalk")
    except ChalkError as error:
        note(f"error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            note(f"error: {error}. Free some space, then run it again.")
        else:
            note(f"error: {error}")
        sys.exit(Exit.FAULT)
