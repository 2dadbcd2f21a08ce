"""Prediction intervals of numeric targets."""
