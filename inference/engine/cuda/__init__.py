"""What serving on an NVIDIA GPU needs, beyond what serving on the CPU does."""
