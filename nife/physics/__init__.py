"""What is simulated: the problem, the scheme, material, sources, boundaries and stability."""
