"""Registers the backend."""

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_sandbox_backends() -> list[Entry]:
    summary = "Linux namespaces, forked from a warm process. No daemon and no image."
    head_start = "chalk_sandbox_local.launching:launch_early"
    return [Entry("local", "chalk_sandbox_local.backend:Local", summary, order=10, head_start=head_start)]


@hookimpl
def chalk_settings() -> list[Setting]:
    summary = "Host folders that `local` shows read-only, with their `bin` on the PATH."
    return [Setting("toolchains", list[str], [], summary, needs_trust=True)]
