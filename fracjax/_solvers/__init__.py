"""One file per method: how a single step is taken."""
