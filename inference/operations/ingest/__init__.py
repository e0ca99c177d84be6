"""Gathers a version's files, from a stream, an archive or the model folder."""
