"""Measurements of speed and accuracy, which the manual quotes.

Run one from the repository's root, as in `python -m benchmarks.speed`. The modules
`timing`, `peers` and `survey_cases` only serve the others.
"""
