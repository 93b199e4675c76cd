"""What a project's pyproject.toml depends on."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chalk.protocol.errors import UsageError
from chalk.runtime.toml import read_toml
from chalk.runtime.venvs.installed import distributions

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def declared(project: Path) -> Iterator["Requirement"]:
    """The project's `dependencies` that apply here, but for Chalk itself."""
    file = project / "pyproject.toml"
    for line in _look_up(file, "project.dependencies", list):
        from packaging.requirements import Requirement

        try:
            requirement = Requirement(line)
        except (ValueError, TypeError) as error:
            raise UsageError(f"In {file}: a dependency cannot be read: {error}") from None
        name = _normal(requirement.name)
        # A package of that name on an index is a stranger's.
        is_chalk = name == "chalk" or (name.startswith("chalk-") and not requirement.url)
        if not is_chalk and (not requirement.marker or requirement.marker.evaluate()):
            yield requirement


def project_requirements(project: Path) -> list[str]:
    """Those of the project's dependencies that Chalk's environment lacks."""
    file = project / "pyproject.toml"
    needed = []
    for requirement in declared(project):
        name = _normal(requirement.name)
        installed = next(distributions(name), None)
        if installed and not requirement.specifier.contains(installed.version, prereleases=True):
            raise UsageError(
                f"{file} needs {requirement}, but {installed.version} is installed beside Chalk, and the root venv is "
                "made from both. Install a version that fits, or change the requirement."
            )
        if not installed and name in map(_normal, _look_up(file, "tool.uv.sources", dict)):
            # Asked for by name alone, it could be a stranger's package.
            raise UsageError(f"{file} gives {name} a source in [tool.uv.sources]. Install it beside Chalk from there.")
        if not installed or requirement.extras:
            needed.append(str(requirement))
    return needed


def _look_up(file: Path, path: str, kind: type) -> Any:
    found: Any = read_toml(file)
    try:
        for key in path.split("."):
            found = found[key]
    except KeyError:
        return kind()
    except TypeError:
        found = None
    if not isinstance(found, kind):
        raise UsageError(f"In {file}: {path} must be a {'list' if kind is list else 'table'}.")
    return found


def _normal(name: str) -> str:
    from packaging.utils import canonicalize_name

    return canonicalize_name(name)
