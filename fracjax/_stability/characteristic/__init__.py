"""The roots of a linear system with any orders and delays, in NumPy alone."""
