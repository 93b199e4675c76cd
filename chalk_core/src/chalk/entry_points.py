"""Where the installed plugins are. Finding them reads a file of every distribution, so it is done once."""

import functools

import importlib_metadata


@functools.cache
def plugin_entry_points() -> importlib_metadata.EntryPoints:
    return importlib_metadata.entry_points(group="chalk")
