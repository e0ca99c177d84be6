"""Runs models in a process that all of a host's workers share: one for each GPU, and one for each
isolated model."""
