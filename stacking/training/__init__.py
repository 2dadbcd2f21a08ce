"""Nested cross-validation: planning, executing and caching the fits of a stack."""
