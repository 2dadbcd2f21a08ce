"""Applying a fitted stack to rows."""
