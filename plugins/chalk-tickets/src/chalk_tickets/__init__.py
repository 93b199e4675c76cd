"""Tickets. `course.py` follows one from its first loop to its last check."""
