"""The model folder as Triton's model repository: loading from it, following it, and listing it."""
