"""Learners: one adapter per library, behind the protocol in `base`."""
