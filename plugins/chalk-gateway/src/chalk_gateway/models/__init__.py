"""Calls to a model API, whoever makes them: checked, budgeted, sent with the real key, and metered."""
