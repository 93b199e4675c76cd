"""Runs the hidden tests, and reports each one's outcome to `hidden_tests`.

It reads no configuration, plugin or `conftest.py` of the student's. The student's folders come last on the import
path, or with `isolate` are not on it at all.
"""

from __future__ import annotations

import json
import os
import socket
import sys
from pathlib import Path

from .request import JudgeRequest


def main() -> None:
    link = None
    if "--isolate" in sys.argv:
        from . import isolation

        # The student's process is a copy of this one, so it must start before this one knows any secret.
        link = isolation.start_students_process()

    request = JudgeRequest()
    request.answer(lambda: _run_tests(request, link))


def _run_tests(request: JudgeRequest, link: socket.socket | None) -> str:
    import pytest

    from . import equality
    from .outcomes import Outcomes
    from .skips import Skips
    from .sources import Sources

    root = Path(request.fields["root"])
    tests = Path(request.fields["tests"])
    import_from = request.fields["import_from"]
    sources = Sources(request.fields.pop("sources"))
    skips = Skips([request.fields["workdir"], *import_from], request.fields["students_modules"], sources)
    if link:
        from . import isolation

        isolation.connect(link, request.fields["isolate"], import_from, root, request.fields["strict_equality"])
    elif request.fields["strict_equality"]:
        equality.install(root)
    sources.install()  # It comes last, so that the guard on equality gets the real text.
    outcomes = Outcomes([] if link else import_from, skips, request.fields.pop("decoy"))
    options = ["-q", "--tb=short", "--capture=sys", "--maxfail=0", "-p", "no:cacheprovider"]
    options += ["-c", _settings_for(tests, root), f"--rootdir={root}", f"--confcutdir={root}"]
    pytest.main([*options, str(tests)], [outcomes])
    return json.dumps(outcomes.report())


def _settings_for(tests: Path, root: Path) -> str:
    """The author's nearest `pytest.ini`."""
    for folder in (tests, *tests.parents):
        if (folder / "pytest.ini").exists():
            return str(folder / "pytest.ini")
        if folder == root:
            break
    return os.devnull
