"""What the contract suites share."""

from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from chalk.testing.classroom import Classroom


class Contract:
    backend: str | None = None
    """The name that `--backend` takes. By default, Chalk chooses."""
    settings: Mapping[str, Any] = {}
    """For every run, such as `image` or `agent_options`."""

    @pytest.fixture(scope="class")
    @classmethod
    def room(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Classroom]:
        room = Classroom(tmp_path_factory.mktemp("room"), **{"backend": cls.backend, **cls.settings})
        yield room
        room.close()
