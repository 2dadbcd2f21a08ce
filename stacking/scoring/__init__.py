"""Objectives, metrics and targets, and the scoring of predictions against labels."""
