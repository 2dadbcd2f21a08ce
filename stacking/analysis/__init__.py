"""Benchmarks, term selection and model inspection. Results are plain tables."""
