"""Python imports this as it starts, in each process that has this folder on its PYTHONPATH."""

from benchmarks.simulated_gpu.installing import install

install()
