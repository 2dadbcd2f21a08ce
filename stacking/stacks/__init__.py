"""The public workflow: configure a `Stack`, fit it, and predict with the `Model`."""
