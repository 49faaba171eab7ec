"""Equilibria, the roots of their characteristic equations, and where those cross.

`equilibria` looks for zeros of the field with the parts in `steady/`. `stability`
polishes one, turns it into a characteristic matrix in `linearisation`, and finds that
matrix's roots with `characteristic/`. `boundary` does so along a branch of equilibria.
"""
