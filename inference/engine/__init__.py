"""Loads and runs models. Takes plain values and NumPy arrays, and imports no Django."""
