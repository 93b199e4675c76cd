"""uv, Poetry and pip."""

import os
import re
import shlex
import shutil
from pathlib import Path

from uv import find_uv_bin

from chalk.sdk import read_toml
from chalk_tickets.programs import output_of
from chalk_tickets.stacks.registries import hosts_in, hosts_named, without_passwords
from chalk_tickets.stacks.stack import Stack, Table, folders_above, table_in, text_of

_PIP = ".venv/bin/pip install -q"
_TEST_GROUPS = ("test", "tests", "testing", "dev", "develop", "development")
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_NOT_FOR_TESTS = re.compile(r"doc|lint|release|publish|bench|typing|mypy|style|min|old|example|constraint")
_PYTEST = re.compile(r"(?<![\w-])pytest\b")
_TEST_FILES = ("test*/**/test*.py", "test*/**/*_test.py", "test*.py", "*/test*/test*.py", "src/**/test_*.py")


def detect(folder: Path, root: Path) -> Stack | None:
    manifest = read_toml(folder / "pyproject.toml")
    has_tests = any(any(folder.glob(pattern)) for pattern in _TEST_FILES)
    workspace = _uv_workspace(folder, root)
    if workspace:
        stack = _uv(folder, workspace, manifest)
    elif (folder / "poetry.lock").exists() or table_in(manifest, "tool", "poetry"):
        stack = _poetry(folder, manifest)
    else:
        stack = _pip(folder, manifest)
    if not (stack.has_manifest or has_tests):
        return None
    stack.has_tests = has_tests or bool(table_in(manifest, "tool", "pytest"))
    if (folder / "tests").is_dir():
        # Examples, docs and fixtures often hold files that pytest would take for tests.
        stack.add_fallback("on tests/ alone", test_cmd=f"{stack.test_cmd} tests")
    return stack


def _uv_workspace(folder: Path, root: Path) -> Path | None:
    """The folder with the `uv.lock` that covers this one."""
    if (folder / "uv.lock").exists():
        return folder
    if not (folder / "pyproject.toml").exists():
        return None
    for above in folders_above(folder, root):
        if (above / "uv.lock").exists() and table_in(read_toml(above / "pyproject.toml"), "tool", "uv", "workspace"):
            return above
    return None


def _uv(folder: Path, workspace: Path, manifest: Table) -> Stack:
    options = "".join(f" --group {shlex.quote(name)}" for name in _for_tests(table_in(manifest, "dependency-groups")))
    options += "".join(f" --extra {shlex.quote(name)}" for name in _for_tests(_extras(manifest)))
    if folder == workspace and table_in(manifest, "tool", "uv", "workspace"):
        options += " --all-packages"
    venv = shlex.quote(os.path.relpath(workspace / ".venv", folder))
    if not _declares_pytest(manifest):
        options += f" && uv pip install -q --python {venv} pytest"
    stack = _stack("Python (uv)", f"uv sync --locked{options}", venv, tools=["uv"])
    stack.named_hosts = hosts_named(text_of(workspace / "uv.lock"), "registry|url")
    # uv may be unable to download the Python that the project pins, or may find the lock made for another index.
    stack.add_fallback("with the sandbox's own Python", setup_cmd=f"uv sync --frozen{options}", UV_PYTHON="python3")
    stack.add_fallback("with every extra", setup_cmd=f"uv sync --frozen --all-extras{options}", UV_PYTHON="python3")
    return stack


def _poetry(folder: Path, manifest: Table) -> Stack:
    groups = table_in(manifest, "tool", "poetry", "group")
    options = "".join(
        f" --with {shlex.quote(name)}" for name in _for_tests(groups) if table_in(groups, name).get("optional")
    )
    pytest = ""
    if not _declares_pytest(manifest):
        pytest = " && uv pip install -q pytest"
    install = f"(command -v poetry >/dev/null || uv tool install -q poetry) && poetry install{options}"
    stack = _stack("Python (Poetry)", install + pytest, tools=["uv"])
    stack.env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
    stack.named_hosts = hosts_named(text_of(folder / "poetry.lock"), "url")
    if table_in(manifest, "tool", "poetry", "extras") or _extras(manifest):
        stack.add_fallback("with every extra", setup_cmd=f"{install} --all-extras{pytest}")
    stack.add_fallback("without its lock file", setup_cmd="uv venv -q && uv pip install -q -e . pytest")
    return stack


def _pip(folder: Path, manifest: Table) -> Stack:
    is_package = bool(manifest.keys() & {"project", "build-system"}) or (folder / "setup.py").exists()
    names = {str(path.relative_to(folder)) for pattern in _REQUIREMENTS for path in folder.glob(pattern)}
    files = [f"-r {shlex.quote(name)}" for name in sorted(names) if not _NOT_FOR_TESTS.search(name)]
    package = []
    if is_package:
        extras = ",".join(_for_tests(_extras(manifest)) or _legacy_extras(folder))
        target = f".[{extras}]" if extras else "."
        package = ["-e", shlex.quote(target)]
    groups = [f"--group {shlex.quote(name)}" for name in _for_tests(table_in(manifest, "dependency-groups"))]
    start = f"python3 -m venv .venv && {_PIP}"
    if groups:  # --group came with pip 25.1
        start += f" --upgrade pip && {_PIP}"
    stack = _stack("Python (pip)", " ".join([start, *package, *groups, *files, "pytest"]))
    stack.has_manifest = is_package or bool(files)
    if is_package and (files or groups):
        stack.add_fallback("with the package alone", setup_cmd=" ".join([start, *package, "pytest"]))
    return stack


def _stack(name: str, setup_cmd: str, venv: str = ".venv", *, tools: list[str] | None = None) -> Stack:
    """With the user's indexes, under the names that pip reads, or uv if that is among the tools."""
    stack = Stack(name, setup_cmd, f"{venv}/bin/python -m pytest -q", "python:3", tools=tools or [])
    index = _pip_setting("index-url")
    extra = _pip_setting("extra-index-url")
    if tools:
        index = without_passwords(os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL", "")) or index
        variables = {"UV_DEFAULT_INDEX": index, "UV_INDEX": extra}
    else:
        variables = {"PIP_INDEX_URL": index, "PIP_EXTRA_INDEX_URL": extra}
    stack.env = {variable: urls for variable, urls in variables.items() if urls}
    stack.hosts = hosts_in(f"{index or _default_index()} {extra}")
    return stack


def _pip_setting(key: str) -> str:
    variable = "PIP_" + key.upper().replace("-", "_")
    pip = shutil.which("pip3") or "pip"
    return without_passwords(os.environ.get(variable) or output_of(pip, "config", "get", f"global.{key}"))


def _default_index() -> str:
    """The one that pip and uv use when none is set. On a company's network, a mirror may answer to its name."""
    found = re.search(r"by\s+default:\s+<(https://\S+)>", output_of(find_uv_bin(), "pip", "install", "--help"))
    return found[1] if found else ""


def _for_tests(groups: Table) -> list[str]:
    """The one extra or group that a developer would install to run the tests, if there is one."""
    usual = [name for name in _TEST_GROUPS if name in groups]
    with_pytest = [name for name in (*usual, *groups) if _PYTEST.search(str(groups[name]))]
    return (with_pytest or usual)[:1]


def _declares_pytest(manifest: Table) -> bool:
    places = [
        table_in(manifest, "project").get("dependencies"),
        _extras(manifest),
        table_in(manifest, "dependency-groups"),
        table_in(manifest, "tool", "uv"),
        table_in(manifest, "tool", "poetry"),
    ]
    return bool(_PYTEST.search(str(places)))


def _extras(manifest: Table) -> Table:
    return table_in(manifest, "project", "optional-dependencies")


def _legacy_extras(folder: Path) -> list[str]:
    """`setup.py` cannot be read without running it. A wrong guess costs only a warning from pip."""
    text = text_of(folder / "setup.py") + text_of(folder / "setup.cfg")
    _, _, extras = text.partition("extras_require")
    return [name for name in _TEST_GROUPS if re.search(rf"(^|['\"]){name}['\"]? *[:=]", extras, re.MULTILINE)][:1]
