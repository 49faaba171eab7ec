"""Reading and checking what users pass: arrays, tables, names and functions."""
