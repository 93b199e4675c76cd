"""Packages that this machine already has, copied into a venv so that no network is needed."""

import compileall
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import importlib_metadata

from chalk.runtime.venvs.installed import distributions


def copy_installed(requirements: Sequence[str], target: Path) -> bool:
    """Copy packages from Chalk's environment, if it has them all and all that they need. Say whether it had."""
    found = _installed_with_dependencies(requirements)
    if found is None:
        return False
    for distribution in found:
        for file in distribution.files or ():
            if file.parts[0] != ".." and file.suffix != ".pyc":
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(str(file.locate()), target / file)
        for point in distribution.entry_points.select(group="console_scripts"):
            write_script(target / "bin" / point.name, point.module, point.attr)
    compileall.compile_dir(target, quiet=2)
    return True


def write_script(path: Path, module: str, function: str) -> None:
    """A command, as an installer would write it."""
    path.parent.mkdir(exist_ok=True)
    source = f"#!{sys.executable}\nimport sys\nimport {module} as module\nsys.exit(module.{function}())\n"
    path.write_bytes(os.fsencode(source))


def pips_wheel() -> Path | None:
    """The pip that this Python puts in a new venv. Debian and Fedora keep it outside the standard library."""
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), Path(os.__file__).with_name("ensurepip") / "_bundled"]
    return next((wheel for folder in folders if folder for wheel in Path(folder).glob("pip-*.whl")), None)


def _installed_with_dependencies(requirements: Sequence[str]) -> set[importlib_metadata.Distribution] | None:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        waiting = [Requirement(line) for line in requirements]
    except InvalidRequirement:  # such as a path, which an installer understands
        return None
    waiting = [each for each in waiting if not each.marker or each.marker.evaluate()]
    found = {}
    seen = set()
    while waiting:
        requirement = waiting.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        installed = next(distributions(requirement.name), None)
        if requirement.url or not installed or not _is_portable(installed):
            return None
        if not requirement.specifier.contains(installed.version, prereleases=True):
            return None
        found[installed.name] = installed
        extras = {"", *requirement.extras}
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
                waiting.append(needed)
    return set(found.values())


def _is_portable(distribution: importlib_metadata.Distribution) -> bool:
    """Whether it is pure Python from an index, with nothing but its commands outside `site-packages`."""
    is_pure = "-none-any" in (distribution.read_text("WHEEL") or "")
    if not is_pure or distribution.read_text("direct_url.json") or not distribution.read_text("RECORD"):
        return False
    outside = {file.name for file in distribution.files or () if file.parts[0] == ".."}
    return outside <= distribution.entry_points.names
