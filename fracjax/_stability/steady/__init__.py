"""The zeros of a field: finding, verifying, polishing and following them."""
