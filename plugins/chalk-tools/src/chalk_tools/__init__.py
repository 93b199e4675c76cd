"""Registers the built-in tools."""
