"""Runs Harbor and Terminal-Bench tasks in Chalk."""
