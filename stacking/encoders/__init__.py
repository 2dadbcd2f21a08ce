"""Encoders: feature transformations that may read labels, and so are fitted inside each fit."""
