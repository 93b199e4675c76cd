"""Registers the executor."""

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_executors() -> list[Entry]:
    return [Entry("ray", "chalk_ray.driver:execute", "Runs on the nodes of a Ray cluster.")]


@hookimpl
def chalk_settings() -> list[Setting]:
    summary = "Names of variables, such as a model's key, that Chalk's Ray workers get from this machine."
    return [Setting("ray_env", list[str], [], summary, needs_trust=True)]
