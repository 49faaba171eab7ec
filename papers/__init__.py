"""Reproductions of three papers' figures and tables.

Run one from the repository's root, as in `python -m papers.hopfield`. The modules
`figures` and `chua_forecast` only serve the others.
"""
