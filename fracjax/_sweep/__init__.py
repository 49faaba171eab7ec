"""Measured runs: sweeps with their chunks, devices and directories, and exponents."""
