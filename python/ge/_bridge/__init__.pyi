"""The native layer. Only the ge package uses it."""
