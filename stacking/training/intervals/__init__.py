"""Fitting prediction intervals on held-out predictions."""
