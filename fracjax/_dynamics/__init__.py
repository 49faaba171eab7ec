"""Many runs at once: sweeps and bifurcation diagrams."""
