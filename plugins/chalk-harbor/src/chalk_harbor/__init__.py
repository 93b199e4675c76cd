"""Runs Harbor and Terminal-Bench tasks in Chalk, and exports runs for training."""
