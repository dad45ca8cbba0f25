"""A function for each custom op that is registered at this moment."""

from typing import Any

from ge import _importing
from ge.es._op_functions import module_hooks

_find, __dir__ = module_hooks(__name__, built_in=False)


def __getattr__(name: str) -> Any:
    # The compiler registers the ops of all plug-ins together, once it has imported them all.
    if _importing.plugin.get() and name == "__all__":
        raise ImportError("a plug-in must import the custom ops that it uses by name, not with *")
    if _importing.plugin.get() and not name.startswith("_"):
        return lambda *arguments, **keywords: _find(name)(*arguments, **keywords)
    return _find(name)
