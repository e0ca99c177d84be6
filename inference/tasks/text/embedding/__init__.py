"""Turns texts into embeddings."""
