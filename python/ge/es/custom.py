"""A function for each custom op that is registered, or is on ASCEND_CUSTOM_OPP_PATH."""

from typing import Any

from ge import _bridge, _importing, _plugins
from ge.es._op_functions import module_hooks
from ge.es._schema import find_schema

_find, _names = module_hooks(__name__, built_in=False)


def _import_search_path() -> None:
    """GE generates this module, so scripts import from it before anything has loaded their ops."""
    for path in _bridge.op_plugins():
        _plugins.import_into_program(path)


def __dir__() -> list[str]:
    if not _importing.plugin.get():
        _import_search_path()
    return _names()


def __getattr__(name: str) -> Any:
    # The compiler registers the ops of all plug-ins together, once it has imported them all.
    if _importing.plugin.get() and name == "__all__":
        raise ImportError("a plug-in must import the custom ops that it uses by name, not with *")
    if _importing.plugin.get() and not name.startswith("_"):
        return lambda *arguments, **keywords: _find(name)(*arguments, **keywords)
    if name == "__all__" or (not name.startswith("_") and find_schema(name) is None):
        _import_search_path()
    return _find(name)
