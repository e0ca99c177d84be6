"""Text and images in place of tensors, as a version's files describe. Imports no Django."""
