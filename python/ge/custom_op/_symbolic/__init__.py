"""Runs a user's function on sizes that have no value yet, down each of its branches."""
