"""Which paths of a repository are its tests, its runner or the runner's configuration."""

import os
import re
from collections.abc import Iterable

# As in .gitignore: a pattern with no slash matches a name at any depth, and a folder brings all that is in it.
_TESTS = """
    tests __tests__ __mocks__ __snapshots__ testdata /test /spec /t /testing src/test */src/test packages/*/test
    test_*.py *_test.py /test.* /tests.* *_test.go *.test.* *.spec.* *_test.rb *_spec.rb *.bats
"""
_CONFIGURATION = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg tox.ini noxfile.py .coveragerc
    sitecustomize.py sitecustomize usercustomize.py *.dist-info entry_points.txt
    /pytest.py /pytest.pyc /pytest /_pytest /pluggy /pluggy.py /unittest /unittest.py
    package.json .npmrc .yarnrc* .pnp.* jest.config.* jest.setup.* vitest.config.* vitest.workspace.* vitest.setup.*
    vite.config.* .mocharc* ava.config.* .taprc karma.conf.* .nycrc* .c8rc* babel.config.* .babelrc* tsconfig*.json
    go.mod go.sum go.work
    Cargo.toml .cargo nextest.toml pom.xml .mvn mvnw *.gradle *.gradle.kts gradle.properties gradlew
    .rspec Rakefile Gemfile phpunit.xml* composer.json Makefile makefile GNUmakefile CMakeLists.txt
"""
_DEPENDENCIES = "node_modules /vendor /.venv /venv"
_LOOKS_LIKE_A_RUNNER = re.compile(r"(^|[^a-z])(run)?(test|spec|check)s?([^a-z]|$)|\.(sh|ini|cfg|toml|ya?ml)$|config")


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    """It matches a path from the working directory that has a slash added at each end."""
    parts = []
    for given in patterns:
        pattern = given.rstrip("/")
        start = "^/" if "/" in pattern else "/"
        names = pattern.removeprefix("./").lstrip("/").split("/")
        parts.append(start + "".join(map(_one_name, names)))
    return re.compile("|".join(parts) or "(?!)")


def _one_name(pattern: str) -> str:
    if pattern == "**":
        return "(?:[^/]+/)*"
    return re.escape(pattern).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "/"


class ProtectedPaths:
    def __init__(self, workdir: str, command: str, protect: list[str], may_change: list[str]) -> None:
        named = [f"/{path}" for path in _runners_in(command, workdir)]
        self._dependencies = _matcher(_DEPENDENCIES.split())
        self._protected = _matcher([*f"{_TESTS} {_CONFIGURATION} {_DEPENDENCIES}".split(), *named, *protect])
        self._may_change = _matcher(may_change)

    def covers(self, path: str) -> bool:
        return bool(self._protected.search(f"/{path}/")) and not self._may_change.search(f"/{path}/")

    def is_dependency(self, path: str) -> bool:
        return bool(self._dependencies.search(f"/{path}/"))


def _runners_in(command: str, workdir: str) -> list[str]:
    """The scripts, settings and folders of tests that a command names. It may name source files too."""
    words = re.findall(r"[\w./+@-]+", command)
    paths = [os.path.relpath(os.path.join(workdir, word), workdir) for word in words]
    return [path for path in paths if _LOOKS_LIKE_A_RUNNER.search(os.path.basename(path).lower())]
