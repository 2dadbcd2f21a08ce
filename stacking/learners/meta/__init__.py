"""Learners that wrap another learner, and parameter grids."""
