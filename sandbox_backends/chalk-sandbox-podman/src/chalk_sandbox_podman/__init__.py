"""Sandboxes as Podman containers. It speaks Docker's API, so only the differences are here."""
