"""Registers the backend, its settings and `chalk sandbox`."""

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_sandbox_backends() -> list[Entry]:
    return [Entry("docker", "chalk_sandbox_docker.backend:Docker", "A container for each run.", order=20)]


@hookimpl
def chalk_commands() -> list[Entry]:
    return [Entry("sandbox", "chalk_sandbox_docker.cli:app", "Build the default image.", order=80)]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [
        Setting("base_image", str, "node:22-bookworm-slim", "What the default image is built on.", needs_trust=True),
        Setting("build_network", str | None, None, "The network of image builds, such as `host`.", needs_trust=True),
        Setting("oci_runtime", str | None, None, "What runs containers, such as gVisor's `runsc`.", needs_trust=True),
        Setting("host_mounts", bool, True, "Whether the container engine can see this machine's files."),
        Setting("build_runtime", bool, False, "Build Chalk's runtime for containers, though this machine's would do."),
    ]
