"""Refuses a Python that the native modules were not built for. `acl` has this file too."""

# Any Python 3 must be able to read it.
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES


def require_matching(package: str, folder: str, module: str) -> None:
    stem = os.path.join(folder, module)
    if os.path.exists(stem + EXTENSION_SUFFIXES[0]):
        return
    for name in sorted(os.listdir(folder)):
        if name.startswith(module + ".cpython-"):
            _, version, platform = name.split(".")[1].split("-", 2)
            raise ImportError(
                f"omkit's '{package}' in {folder} was built for Python {version[0]}.{version[1:]} "
                f"on {platform}, but {sys.executable} is Python {sys.version.split()[0]}, which "
                f"loads only *{EXTENSION_SUFFIXES[0]}. Run the Python that it was built for, or "
                "build omkit with this one"
            )
