"""`simulate`, the one way to run a system, and `solve` on top of it."""
