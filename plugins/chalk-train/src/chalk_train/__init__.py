"""Thin adapters from Chalk's tasks to trainers. None of them brings its trainer along."""
