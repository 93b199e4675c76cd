"""Spreads Chalk's runs over a Ray cluster."""
