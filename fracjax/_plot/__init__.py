"""Figures of plain arrays."""
