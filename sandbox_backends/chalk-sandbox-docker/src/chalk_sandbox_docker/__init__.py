"""Sandboxes as containers. A backend for another engine with Docker's API subclasses `Docker` and `Engine`."""
