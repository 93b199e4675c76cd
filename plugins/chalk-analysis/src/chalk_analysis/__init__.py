"""Answers from stored runs: which batch is better, which tasks teach, and who cheated."""
