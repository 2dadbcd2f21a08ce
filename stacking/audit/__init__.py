"""Checks of a table before any fit: IDs, groups, drift and target leakage."""
