"""Weighted averages of the predictions of several members."""
