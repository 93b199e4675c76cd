"""What the author of an environment writes against. Import these names from `chalk`."""
