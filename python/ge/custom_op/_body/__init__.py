"""Traces an op's NumPy body into built-in ops."""
