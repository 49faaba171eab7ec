"""What a system does in the long run: sweeps, exponents, kinds of motion, stability."""
