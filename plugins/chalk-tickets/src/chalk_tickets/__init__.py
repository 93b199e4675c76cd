"""Tickets. Start with `ticket_run.py`, which follows one from its first check to its last."""
