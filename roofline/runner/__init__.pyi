from .suite import run_suite as run_suite
