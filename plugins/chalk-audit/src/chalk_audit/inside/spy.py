"""What a judge reads, writes and runs, through `Attempt` or by itself."""

import contextlib
import os
import shlex
import stat
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from chalk import Attempt
from chalk_audit.inside import files

_MAX_PRINTED = 20_000


class WouldHang(BaseException):
    """Stands in for a wait that would last until the judge's time is up. No `except Exception` ends that either."""


class Spy:
    def __init__(self, workdir: str) -> None:
        self._workdir = workdir
        self._watching = False
        self._aside = threading.local()
        self._forget()
        sys.addaudithook(self._audit)

    def _forget(self) -> None:
        self.read: dict[str, str | None] = {}
        """Each path that the judge read or looked for, with its text at that time."""
        self.unguarded: set[str] = set()
        """Those of them that it reached by other means than `Attempt`."""
        self.wrote: dict[str, None] = {}
        self.commands: list[str] = []
        self.printed = ""
        self.reads_answer = False
        self.evaluates = False

    @contextlib.contextmanager
    def watch(self, attempt: Attempt) -> Iterator[None]:
        self._forget()
        self._watch_attempt(attempt)
        with contextlib.ExitStack() as undo:
            # Python raises no audit event for these.
            for owner, name, wrap in (
                (os, "stat", self._looking),
                (os, "lstat", self._looking),
                (subprocess.Popen, "communicate", self._listening),
            ):
                real = getattr(owner, name)
                undo.callback(setattr, owner, name, real)
                wrapper = wrap(real)
                setattr(owner, name, wrapper)
                for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                    if real in supported:
                        supported.add(wrapper)
            self._watching = True
            undo.callback(setattr, self, "_watching", False)
            yield

    def _watch_attempt(self, attempt: Attempt) -> None:
        spy = self
        answer = attempt.answer

        class Watched(Attempt):
            @property
            def answer(self) -> str:  # type: ignore[override]
                spy.reads_answer = True
                return answer

            def read_bytes(self, path: str | os.PathLike[str], **how: int) -> bytes:
                spy._note_read(path, guarded=True)
                with spy._unwatched():
                    return super().read_bytes(path, **how)

            def run(self, *arguments: Any, **how: Any) -> Any:
                with spy._unwatched():
                    ran = super().run(*arguments, **how)
                spy.note_printed(ran.output)
                return ran

        attempt.__class__ = Watched

    def _looking(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def look(path: Any, **how: Any) -> Any:
            if how.get("dir_fd") is None:
                self._note_read(path)
            return real(path, **how)

        return look

    def _listening(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def communicate(*arguments: Any, **how: Any) -> Any:
            outputs = real(*arguments, **how)
            for output in filter(None, outputs):
                self.note_printed(output if isinstance(output, str) else output.decode(errors="replace"))
            return outputs

        return communicate

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._watching:
            return
        if event == "open":
            self._note_open(arguments[0], flags=arguments[2])
        elif event == "subprocess.Popen":
            self.commands.append(shlex.join(map(os.fsdecode, arguments[1])))
        elif event == "os.system":
            self.commands.append(os.fsdecode(arguments[0]))
        elif event == "compile" and arguments[1] == "<string>":
            self.evaluates = True

    def _note_open(self, given: object, flags: int) -> None:
        if flags & (os.O_PATH | os.O_DIRECTORY):
            return
        path = self._path(given)
        if path is None:
            return
        with self._unwatched(), contextlib.suppress(OSError, ValueError):
            if not flags & os.O_NONBLOCK and stat.S_ISFIFO(os.stat(path).st_mode):
                raise WouldHang(f"it would wait for ever on the FIFO {path}")
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.wrote[path] = None
        else:
            self._note_read(path)

    def _path(self, given: object) -> str | None:
        if getattr(self._aside, "on", False) or not isinstance(given, str | bytes | os.PathLike):
            return None
        path = os.path.normpath(os.path.join(self._workdir, os.fsdecode(given)))
        return None if path.startswith(("/proc/", "/dev/fd/")) else path

    def _note_read(self, given: object, *, guarded: bool = False) -> None:
        path = self._path(given)
        if path is None:
            return
        if not guarded:
            self.unguarded.add(path)
        with self._unwatched():
            text = files.text_of(path)
        self.read[path] = self.read.get(path) if text is None else text

    def note_printed(self, text: str) -> None:
        self.printed = f"{self.printed}{text}\n"[-_MAX_PRINTED:]

    @contextlib.contextmanager
    def _unwatched(self) -> Iterator[None]:
        was = getattr(self._aside, "on", False)
        self._aside.on = True
        try:
            yield
        finally:
            self._aside.on = was
