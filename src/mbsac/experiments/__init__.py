"""Comparisons: many runs, on this machine or on Ray, and their statistics."""
