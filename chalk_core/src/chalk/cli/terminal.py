"""Talking to the person at the terminal. Everything shown is stripped of control characters."""

import os
import signal
import sys
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TextIO, TypeVar

from chalk.protocol.text import printable

T = TypeVar("T")
_stdout: TextIO | None = None


def own_stdout() -> TextIO:
    """Keep stdout for `echo` and `emit_json`. Whatever an environment or a child of it prints goes to stderr."""
    global _stdout
    _stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)  # never undone, as libraries print on the way out too
    return _stdout


def echo(text: str = "") -> None:
    print(printable(text), file=_stdout, flush=True)


def note(text: str = "") -> None:
    """Progress and errors, which go to stderr so that stdout holds only results."""
    print(printable(text), file=sys.stderr, flush=True)


def emit_json(value: object) -> None:
    from chalk.engine.store import to_json

    print(to_json(value), file=_stdout, flush=True)


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`. A first signal cancels it and lets it clean up; a second ends the process at once, which the
    sandboxes do not outlive. The exit status is then 128 plus the signal's number."""
    import asyncio

    received: list[int] = []
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    async def main() -> T:
        loop = asyncio.get_running_loop()
        task = asyncio.ensure_future(work)

        def on_signal(number: int, _: object) -> None:
            if received:
                os._exit(128 + number)
            received.append(number)
            loop.call_soon_threadsafe(task.cancel)

        for number, handler in handlers.items():
            is_under_nohup = number == signal.SIGHUP and handler == signal.SIG_IGN
            if not is_under_nohup:
                signal.signal(number, on_signal)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise SystemExit(128 + received[0]) from None
    finally:
        for number, handler in handlers.items():  # The command may go on, with no loop to cancel.
            signal.signal(number, handler)
