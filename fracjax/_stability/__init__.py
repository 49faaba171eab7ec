"""Equilibria, the roots of their characteristic equations, and where those cross."""
