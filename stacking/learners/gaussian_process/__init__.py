"""Gaussian process regression and classification, with a length scale per column."""
