"""Finds the names of a matrix input's columns."""
