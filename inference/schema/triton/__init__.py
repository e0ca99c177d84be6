"""Triton's schemas, and what a model's config means for the way in which it is served."""
