"""`--limit` and `--shuffle`: which of the chosen tasks a batch takes, and in what order."""

import hashlib
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from chalk.builtin.resuming import resumable
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.settings import Settings

_SEED_BITS = 32


@dataclass
class Sample:
    settings: Settings
    limit: int | None = None
    shuffle: bool = False
    resume_in: Path | None = None
    """The folder of batches, if one of them is to be resumed."""
    seed: int | None = field(default=None, init=False)
    """That of the order, once tasks have been shuffled. The batch stores it for `--resume`."""

    def take(self, tasks: list[TaskSpec]) -> list[TaskSpec]:
        if self.shuffle:
            self.seed = self._choose_seed(tasks)
            tasks = sorted(tasks, key=self._place_of)
        return tasks[: self.limit]

    def _place_of(self, task: TaskSpec) -> bytes:
        """It depends on no other task, so the order holds on every machine, and when a dataset is sorted anew."""
        return hashlib.sha256(f"{self.seed} {task.id}".encode(errors="replace")).digest()

    def _choose_seed(self, tasks: list[TaskSpec]) -> int:
        if self.settings.seed is not None:
            return int(self.settings.seed)
        if self.resume_in:
            ids = [task.id for task in tasks]
            for _, about in resumable(self.resume_in, self.settings, ids, len(ids[: self.limit])):
                if about.get("shuffle_seed") is not None:
                    return int(about["shuffle_seed"])
        return secrets.randbits(_SEED_BITS)
