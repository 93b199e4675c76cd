"""The packages of the environment that Chalk runs in."""

import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import importlib_metadata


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


def distributions(name: str | None = None) -> Iterator[Any]:
    """A project's own dependencies join `sys.path` later, and do not count."""
    return iter(importlib_metadata.distributions(name=name, path=[str(folder) for folder in site_folders()]))
