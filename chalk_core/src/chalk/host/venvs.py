"""The packages that a project asks for: its own in the root venv, and the student's."""

import os
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import importlib_metadata

from chalk.host.cache import cached, fingerprint
from chalk.host.registry import registry
from chalk.host.settings import read_toml
from chalk.shared import layout
from chalk.shared.errors import Fault, UsageError

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# The judge's Python is started with -P, so that nothing in the student's folder shadows a library. This puts
# that folder back, last, so that the student's own modules still import.
_SITECUSTOMIZE = """\
import os, sys
if not sys.flags.isolated:
    script = sys.argv[0] not in ("", "-", "-c", "-m")
    sys.path.append(os.path.dirname(os.path.realpath(sys.argv[0])) if script else os.getcwd())
"""


def package_sites() -> list[Path]:
    return [Path(each).resolve() for each in (*site.getsitepackages(), site.getusersitepackages()) if each in sys.path]


def site_folders() -> list[Path]:
    """Where this environment's packages are, the source folders of editable installs included."""
    sites = package_sites()
    listed = {
        os.path.abspath(folder / line.strip())
        for folder in sites
        for file in folder.glob("*.pth")
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    }
    listed |= {os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each}
    folders = [Path(each) for each in dict.fromkeys(sys.path) if Path(each).resolve() in sites or each in listed]
    return [folder.resolve() for folder in folders if folder.is_dir()]


def install(requirements: Sequence[str], target: Path, platform: str | None, *options: str) -> None:
    """Install packages into a folder, for this Python on this machine, or on `platform` as uv names it."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", str(target)]
    command += ["--compile-bytecode", "--link-mode=copy", *options]
    command += ["--python-platform", platform] if platform else []
    done = subprocess.run([*command, "--", *requirements], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Fault(f"Could not install {', '.join(requirements)}:\n{done.stderr.strip()}")


def judge_venv(requirements: Sequence[str], platform: str | None) -> Path:
    """A read-only venv with the student's packages. Judges run it, and the student's own venv borrows it."""

    def build(venv: Path) -> None:
        packages = venv / layout.VENV_PACKAGES
        for folder in (packages, venv / "bin", venv / "student-bin"):
            folder.mkdir(parents=True)
        if requirements:
            install(requirements, packages, platform)
        (packages / "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        (venv / "pyvenv.cfg").write_text(layout.VENV_CONFIG, encoding="utf-8")
        (venv / "bin/interpreter").symlink_to(layout.PYTHON)
        programs = {"bin/python": f'#!/bin/sh\nexec {layout.JUDGE_VENV}/bin/interpreter -P "$@"\n'.encode()}
        programs["bin/python3"] = programs["bin/python"]
        for script in packages.glob("bin/*"):
            body = script.read_bytes()
            for place, home in (("bin", layout.JUDGE_VENV), ("student-bin", layout.STUDENT_VENV)):
                is_python = body.startswith(b"#!") and os.fsencode(sys.executable) in body[:4096]
                shebang = f"#!{home}/bin/python\n#".encode() if is_python else b""
                programs[f"{place}/{script.name}"] = shebang + body
        for name, body in programs.items():
            (venv / name).write_bytes(body)
            (venv / name).chmod(0o755)

    return cached("venv", (sorted(requirements), platform, sys.version, fingerprint([Path(__file__)])), build)


def _declared(project: Path) -> Iterator[tuple[str, "Requirement"]]:
    """The `dependencies` of the project's pyproject.toml, by name, but for Chalk itself."""
    file = project / "pyproject.toml"
    for line in read_toml(file).get("project", {}).get("dependencies", []):
        from packaging.requirements import Requirement

        try:
            requirement = Requirement(line)
        except (ValueError, TypeError) as error:
            raise UsageError(f"In {file}: a dependency cannot be read: {error}") from None
        name = requirement.name.lower().replace("_", "-")
        # A package of that name on an index is a stranger's.
        is_chalk = name == "chalk" or (name.startswith("chalk-") and not requirement.url)
        if not is_chalk and (not requirement.marker or requirement.marker.evaluate()):
            yield name, requirement


def project_requirements(project: Path) -> list[str]:
    """Those of the project's dependencies that Chalk's environment lacks."""
    file, needed = project / "pyproject.toml", []
    for name, requirement in _declared(project):
        installed = _installed_version(name)
        if installed and not requirement.specifier.contains(installed, prereleases=True):
            raise UsageError(
                f"{file} needs {requirement}, but {installed} is installed beside Chalk, and the root venv is made "
                "from both. Install a version that fits, or change the requirement."
            )
        if not installed and name in {each.lower().replace("_", "-") for each in _own_sources(file)}:
            # Asked for by name alone, it could be a stranger's package.
            raise UsageError(f"{file} gives {name} a source in [tool.uv.sources]. Install it beside Chalk from there.")
        if not installed or requirement.extras:
            needed.append(str(requirement))
    return needed


def _own_sources(file: Path) -> list[str]:
    return list(read_toml(file).get("tool", {}).get("uv", {}).get("sources", {}))


def split_by_origin(project: Path) -> tuple[list[str], list[tuple[Path, str]]]:
    """What a root venv needs of Chalk's environment: requirements that an index has, and the top-level files
    and folders, with their names, of the packages that came from anywhere else."""
    from packaging.requirements import Requirement

    plugins = [plugin for plugin in registry().plugins if plugin.offers.keys() & {"tool_providers", "task_loaders"}]
    waiting = [Requirement(plugin.name) for plugin in plugins]
    waiting += [requirement for name, requirement in _declared(project) if _installed_version(name)]
    from_index, own, seen = set(), set(), set()
    while waiting:
        if (requirement := waiting.pop()) in seen:
            continue
        seen.add(requirement)
        found = next(_installed(requirement.name), None)
        if not found or not _is_local(found):
            from_index.add(f"{requirement.name}[{','.join(sorted(requirement.extras))}]{requirement.specifier}")
            continue
        tops = {file.parts[0] for file in found.files or () if file.suffix != ".pth"} - {"..", "__pycache__"}
        own |= {(Path(str(found.locate_file(top))), top) for top in tops}
        for each in map(Requirement, found.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in {"", *requirement.extras}):
                waiting.append(each)
    return sorted(from_index), sorted(own)


def _is_local(distribution: Any) -> bool:
    return "+" in distribution.version or distribution.read_text("direct_url.json") is not None


def root_dependencies(requirements: Sequence[str], platform: str | None) -> Path:
    """What the project needs beyond Chalk's environment, at versions that agree with it."""
    pins = sorted({f"{each.name}=={each.version}" for each in _installed() if "+" not in each.version})

    def build(folder: Path) -> None:
        (constraints := folder.parent / "constraints.txt").write_text("\n".join(pins), encoding="utf-8")
        install(requirements, folder, platform, "--constraints", str(constraints))

    return cached("dependencies", (sorted(requirements), platform, sys.version, pins), build)


def _installed_version(name: str) -> str | None:
    return next((str(each.version) for each in _installed(name)), None)


def _installed(name: str | None = None) -> Iterator[Any]:
    """What is in Chalk's environment. A project's own dependencies join `sys.path` later, and do not count."""
    return iter(importlib_metadata.distributions(name=name, path=[str(folder) for folder in site_folders()]))
