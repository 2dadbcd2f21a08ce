"""Runs: from input files to a run directory, and the commands that read run directories."""
