"""Declared services, for tasks and for tickets. A job that has none imports nothing from here."""
