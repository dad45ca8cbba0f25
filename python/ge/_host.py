"""What the compiler's live plug-in host calls. See compiler/python/messages.h.

The empty path stands for the running program, which has nothing to import or unload.
"""

import sys
import threading
from collections import Counter
from types import ModuleType

from ge import _bridge, _plugins

# Compiles on several threads share a plug-in, which stays until the last of them ends.
_users: Counter[str] = Counter()
_lock = threading.RLock()


def _registries() -> list[ModuleType]:
    """Those that somebody has imported; the others can hold nothing."""
    names = ("ge.passes._registry", "ge._op_registry")
    return [sys.modules[name] for name in names if name in sys.modules]


def _op_registrations(path: str) -> bytes:
    ops = sys.modules.get("ge._op_registry")
    return ops.registrations(path) if ops else b""


def _pass_registrations(path: str) -> list[_bridge.PassRegistration]:
    passes = sys.modules.get("ge.passes._registry")
    return passes.registrations(path) if passes else []


def _discard(path: str) -> None:
    if path:
        for registry in _registries():
            registry.unload(path)
        _plugins.forget(path)


def program_has(kind: _bridge.PluginKind) -> bool:
    is_ops = kind is _bridge.PluginKind.OPS
    return bool(_op_registrations("") if is_ops else _pass_registrations(""))


def load(path: str) -> _bridge.Registrations:
    with _lock:
        first_user = not _users[path]
        try:
            if path and first_user:
                _plugins.import_plugin(path)
            reply = _bridge.Registrations(_pass_registrations(path), _op_registrations(path))
        except BaseException:
            if first_user:
                _discard(path)
            raise
        _users[path] += 1
        return reply


def unload(path: str) -> None:
    with _lock:
        _users[path] -= 1
        if not _users[path]:
            _discard(path)


def run_pass(graph: _bridge.Graph, name: str) -> None:
    from ge.passes import _registry, _running

    entry = _registry.find(name)
    _running.run(entry.pass_class(), graph, entry.op_types)
