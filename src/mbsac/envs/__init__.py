"""Gymnasium: making environments, flattening their spaces, and stepping them."""
