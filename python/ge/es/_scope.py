"""What the enclosing `with` blocks add to each node that is built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ge.graph.node import Node

effects: ContextVar[tuple[Callable[[Node], None], ...]] = ContextVar("effects", default=())


@contextmanager
def applying(effect: Callable[[Node], None]) -> Iterator[None]:
    """Calls `effect` with each new node, after the effects of outer blocks."""
    token = effects.set((*effects.get(), effect))
    try:
        yield
    finally:
        effects.reset(token)
