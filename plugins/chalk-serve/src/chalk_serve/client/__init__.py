"""Chalk's own client of `chalk serve --http`, which `server=URL` leads to."""
