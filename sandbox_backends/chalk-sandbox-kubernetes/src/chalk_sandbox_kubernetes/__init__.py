"""Chalk's sandboxes as Kubernetes pods."""
