"""Registers the backend."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_sandbox_backends() -> list[Entry]:
    summary = "A container for each run, rootful or rootless."
    return [Entry("podman", "chalk_sandbox_podman.backend:Podman", summary, order=30)]
