"""npm, pnpm, Yarn and Bun."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from chalk.sdk import UsageError
from chalk_tickets.programs import output_of
from chalk_tickets.stacks.registries import hosts_in, hosts_named, without_passwords
from chalk_tickets.stacks.stack import Stack, folders_above, table_in, text_of

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_PNPM_BY_LOCK_VERSION = {"5": "7", "6": "8", "9": "10"}
_TEST_SCRIPTS = ("test", "test:unit", "test:ci", "tests", "unit")
_IN_EVERY_PACKAGE = {
    "npm": "npm run test --workspaces --if-present",
    "pnpm": "pnpm --recursive run test",
    "yarn": "yarn workspaces run test",
    "berry": "yarn workspaces foreach --all run test",
    "bun": "bun run --filter '*' test",
}
# Yarn's default registry is another name for npm's, so these variables get the user's choice for npm.
_YARNS_REGISTRY = {"yarn": "YARN_REGISTRY", "berry": "YARN_NPM_REGISTRY_SERVER"}
_QUIET = "--no-audit --no-fund"
# Where npm only warns, Yarn 1 stops: at a slow download, and at any package that asks for another Node.
_YARN_OPTIONS = "--ignore-engines --network-timeout 300000"
# Yarn 2 and later take a proxy only under names of their own.
_BERRY = "YARN_HTTPS_PROXY=$HTTPS_PROXY YARN_HTTP_PROXY=$HTTP_PROXY yarn install"


def detect(folder: Path, root: Path) -> Stack | None:
    if not (folder / "package.json").is_file():
        return None
    top = _workspace(folder, root)
    lock = next((name for name in _LOCKS if (top / name).exists()), "")
    locked = text_of(top / lock)
    manager, version = _manager(top, lock, locked)
    program = "yarn" if manager == "berry" else manager
    install, unlocked = _install_commands(manager, version)
    if not lock:
        install = unlocked
    stack = Stack(f"Node ({program})", install, "", "node:lts", tools=["node"])
    registry = without_passwords(os.environ.get("npm_config_registry") or output_of("npm", "config", "get", "registry"))  # noqa: SIM112
    _add_registries(stack, top, manager, registry)
    locked_hosts = hosts_named(locked, "resolved|tarball")
    stack.named_hosts += locked_hosts

    scripts = table_in(_manifest(folder), "scripts")
    names = [name for name in _TEST_SCRIPTS if name in scripts and "no test specified" not in str(scripts[name])]
    test_cmds = [f"{program} run {name}" for name in names]
    if test_cmds:
        stack.test_cmd = test_cmds[0]
    elif _is_workspace(folder):
        stack.test_cmd = _IN_EVERY_PACKAGE[manager]
    elif manager == "bun":
        stack.test_cmd = "bun test"
    stack.has_tests = bool(stack.test_cmd)

    if manager == "yarn":
        # It unpacks every platform's packages, which outgrow the home folder. Where there is no /work, it moves on.
        stack.env["YARN_PREFERRED_CACHE_FOLDER"] = "/work/.yarn-cache"
    if manager == "yarn" and registry and len(locked_hosts) == 1 and locked_hosts != stack.hosts:
        lock_path = os.path.relpath(top / lock, folder)
        redirected = _redirected(install, lock_path, locked_hosts[0], registry)
        if _is_yarns_own(locked_hosts[0]):
            stack.setup_cmd = redirected
            stack.named_hosts.remove(locked_hosts[0])
            unlocked = _redirected(unlocked, lock_path, locked_hosts[0], registry)
        else:
            stack.add_fallback("from npm's registry", setup_cmd=redirected)
    if stack.has_tests and "build" in scripts:
        stack.add_fallback("built before its tests", test_cmd=f"{program} run build && {stack.test_cmd}")
    if len(names) > 1:
        stack.add_fallback(f"with {names[1]}", test_cmd=test_cmds[1])
    if unlocked != stack.setup_cmd:
        stack.add_fallback("without its lock file", setup_cmd=unlocked)
    return stack


def _manifest(folder: Path) -> dict[str, Any]:
    file = folder / "package.json"
    try:
        manifest = json.loads(text_of(file).strip() or "{}")
    except ValueError as error:
        raise UsageError(f"{file} is not JSON: {error}.") from None
    if not isinstance(manifest, dict):
        return {}
    return manifest


def _is_workspace(folder: Path) -> bool:
    return "workspaces" in _manifest(folder) or "packages:" in text_of(folder / "pnpm-workspace.yaml")


def _workspace(folder: Path, root: Path) -> Path:
    """The folder whose lock file and package manager this one goes by."""
    if any((folder / name).exists() for name in _LOCKS):
        return folder
    return next(filter(_is_workspace, folders_above(folder, root)), folder)


def _manager(top: Path, lock: str, locked: str) -> tuple[str, str]:
    """The package manager and its version. Yarn 2 and later is a program of its own, called `berry` here."""
    declared = re.match(r"(npm|pnpm|yarn|bun)@(\d+\.\d+\.\d+(?:-[\w.]+)?)", str(_manifest(top).get("packageManager")))
    if declared:
        manager, version = declared.groups()
        if manager == "yarn" and not version.startswith("1."):
            manager = "berry"
        return manager, version
    if lock:
        manager = _LOCKS[lock]
    elif (top / "pnpm-workspace.yaml").exists():
        manager = "pnpm"
    else:
        manager = "npm"
    if manager == "yarn" and "__metadata:" in locked:
        return "berry", "4"
    if manager == "yarn":
        return manager, "1"
    if manager == "pnpm":
        return manager, _pnpm_version(locked)
    return manager, "latest"


def _pnpm_version(locked: str) -> str:
    found = re.search(r"^lockfileVersion: '?(\d+)", locked, re.MULTILINE)
    lock_version = found[1] if found else "9"
    return _PNPM_BY_LOCK_VERSION.get(lock_version, "latest")


def _install_commands(manager: str, version: str) -> tuple[str, str]:
    """How to install what the lock file says, and how to do without it."""
    if manager == "npm":
        return f"npm ci {_QUIET}", f"npm install {_QUIET} --no-package-lock"
    package, install, locked, unlocked = {
        "pnpm": ("pnpm", "pnpm install", "--frozen-lockfile", "--no-frozen-lockfile"),
        "yarn": ("yarn", "yarn install", f"--frozen-lockfile {_YARN_OPTIONS}", f"--pure-lockfile {_YARN_OPTIONS}"),
        "berry": ("@yarnpkg/cli-dist", _BERRY, "--immutable", "--no-immutable"),
        "bun": ("bun", "bun install", "--frozen-lockfile", "--no-save"),
    }[manager]
    start = f"npm install --global --prefix ~/.local {_QUIET} {package}@{version} && {install}"
    return f"{start} {locked}", f"{start} {unlocked}"


def _is_yarns_own(host: str) -> bool:
    """Yarn's default registry is another name for npm's, so the user's choice for npm stands for it too."""
    return "yarnpkg" in host.split(".")


def _redirected(install: str, lock: str, host: str, registry: str) -> str:
    """Yarn 1 downloads from the addresses in its lock file, even on a network that has only a mirror."""
    path = shlex.quote(lock)
    edit = shlex.quote(f"s#https://{host}#{registry.rstrip('/')}#")
    return f"sed -i {edit} {path} && {install} && git checkout -q {path}"


def _add_registries(stack: Stack, top: Path, manager: str, registry: str) -> None:
    config = "\n".join(text_of(top / name) for name in (".npmrc", ".yarnrc", ".yarnrc.yml"))
    stack.hosts = hosts_in(registry)
    stack.named_hosts = hosts_named(config, "registry|npmRegistryServer")
    if not registry or re.search(r"^(registry\b|npmRegistryServer:)", config, re.MULTILINE):
        return  # a variable would win over the project's own choice
    stack.env["npm_config_registry"] = registry
    if manager in _YARNS_REGISTRY:
        stack.env[_YARNS_REGISTRY[manager]] = registry
