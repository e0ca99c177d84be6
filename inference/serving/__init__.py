"""The path of an inference request, and nothing else."""
