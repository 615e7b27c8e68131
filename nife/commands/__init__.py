"""Run, verify and benchmark a seismic wave solver."""
