"""The lowest layer: errors, formatting, hashing, limits and threads."""
