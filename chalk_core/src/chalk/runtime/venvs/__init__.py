"""Python packages: those beside Chalk, those that a project asks for, and the venvs that are built of them."""

from chalk.runtime.venvs.building import judge_venv, root_dependencies
from chalk.runtime.venvs.installed import distributions, package_sites, site_folders
from chalk.runtime.venvs.installing import install
from chalk.runtime.venvs.requirements import declared, project_requirements

__all__ = [
    "declared", "distributions", "install", "judge_venv", "package_sites", "project_requirements", "root_dependencies",
    "site_folders",
]  # fmt: skip
