"""Estimating the quantities of a system from measurements."""
