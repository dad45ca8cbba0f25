"""The watchers' way to compiler/caching/tracker.h."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from ge import _bridge
from ge._bridge import Actor, ReadKind

Route = tuple[str, str]  # An anchor's label, or "" for none, and a path from there.

untracked = _bridge.note_untracked


def watching() -> bool:
    return _bridge.actor() is not Actor.COMPILER


def watching_plugin() -> bool:
    return _bridge.actor() is Actor.PLUGIN


@contextmanager
def acting_as(actor: Actor) -> Iterator[None]:
    outer = _bridge.set_actor(actor)
    try:
        yield
    finally:
        _bridge.set_actor(outer)


def paused() -> AbstractContextManager[None]:
    return acting_as(Actor.COMPILER)


def read(kind: ReadKind, name: str = "", detail: str = "", routes: Sequence[Route] = ()) -> str:
    """Call it before the read itself. It returns the answer."""
    return _bridge.note_read(kind, name, detail, routes)
