"""Turns image files into a model's outputs, or into their top classes."""
