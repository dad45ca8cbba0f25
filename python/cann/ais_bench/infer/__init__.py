"""Running OM files."""
