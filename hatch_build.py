"""Tells the installer where the workspace's packages are, so that it fetches no `chalk*` name from an index.

From a checkout, the root depends on the folders beside it. A release cannot name folders, so it pins their
versions instead, whose local label (`+src`) no package on an index can have.
"""

import os
import tomllib
from pathlib import Path

from hatchling import build
from hatchling.build import build_editable, build_wheel, get_requires_for_build_editable  # noqa: F401
from hatchling.metadata.plugin.interface import MetadataHookInterface

_RELEASE = "BUILDING_A_CHALK_RELEASE"


def build_sdist(sdist_directory, config_settings=None):
    os.environ[_RELEASE] = "1"
    return build.build_sdist(sdist_directory, config_settings)


class Members(MetadataHookInterface):
    def update(self, metadata):
        root = Path(self.root)
        patterns = _read(root)["tool"]["uv"]["workspace"]["members"]
        members = {_read(folder)["project"]["name"]: folder for each in patterns for folder in root.glob(each)}
        metadata["dependencies"] = [
            f"{name}=={metadata['version']}" if _RELEASE in os.environ else f"{name} @ {folder.as_uri()}"
            for name, folder in sorted(members.items())
            if name not in self.config["optional"]
        ]


def _read(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
