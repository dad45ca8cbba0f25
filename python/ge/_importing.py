"""The plug-in that is being imported, which owns what is registered or read meanwhile."""

import os
from contextvars import ContextVar

# Its path; empty while the program itself is running.
plugin = ContextVar("plugin", default="")


def file_of(path: str) -> str:
    """The file that importing the plug-in at `path` runs."""
    return path if path.endswith(".py") else os.path.join(path, "__init__.py")
