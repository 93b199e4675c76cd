"""One test run's edits and its log."""

import json
import secrets
import tempfile
from pathlib import Path
from typing import Self

from chalk import Attempt
from chalk.judges._programs import copy_programs
from chalk.judges._repo.reports import Case
from chalk.judges._repo.witness import go, javascript, python
from chalk.judges._repo.witness.log import Edits, WitnessLog

_MAX_LOG = 256 << 20


class Witness:
    def __init__(self, texts: dict[str, str], names: list[str], command: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        # The student may pass through this folder but not list it, so only the edited tests lead to the log.
        Path(self._folder.name).chmod(0o711)
        inside = Path(self._folder.name, secrets.token_hex(16))
        inside.mkdir()
        self._log = inside / "log"
        self._log.touch()
        self._log.chmod(0o666)
        self._settings = inside / "settings.json"
        self.edits = Edits()
        call = f"{copy_programs(inside, 'witness')}.watch(globals(), {str(self._settings)!r}, "
        python.watch(self.edits, texts, names, call)
        go.watch(self.edits, texts, self._unwatched(names), str(self._log))
        javascript.watch(self.edits, texts, self._unwatched(names), str(self._log), command)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    @property
    def sure(self) -> dict[str, list[str]]:
        """The names that cannot pass without being logged, each with its function or title."""
        return {name: test.words for name, test in self.edits.names.items() if test.is_sure}

    def vouches_for(self, names: list[str]) -> bool:
        """Whether the log alone settles that these have passed."""
        return self.sure.keys() >= set(names) and not self.edits.may_miss_a_failure

    def tell_python(self, **settings: object) -> None:
        self._settings.write_text(json.dumps({"log": str(self._log), **settings}))

    def contradicted(self, attempt: Attempt, names: list[str], cases: list[Case]) -> list[str]:
        """Those of `names` that have not passed, whatever the report says."""
        log = WitnessLog(attempt.read_bytes(self._log, max_bytes=_MAX_LOG).decode(errors="replace"))
        watched = self.edits.names
        return [name for name in names if name in watched and log.contradicts(watched[name], cases)]

    def _unwatched(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.edits.names]
