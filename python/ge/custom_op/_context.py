"""The context of the callback that is running."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

from ge._borrowed import Borrowed
from ge._op_messages import TensorRef
from ge.custom_op._call import dims_of
from ge.graph.types import DataType
from ge.runtime import Tensor


class Context(Borrowed):
    """It expires when its callback returns, and so do the tensors that it lent."""

    def __init__(self) -> None:
        self._lent: list[Borrowed] = [self]

    def _lend(self, desc: TensorRef) -> Tensor:
        tensor = Tensor._at(desc["addr"], dims_of(desc), DataType(desc["dtype"]))
        self._lent.append(tensor)
        return tensor

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            for lent in self._lent:
                lent._expire()


_current: ContextVar[Context | None] = ContextVar("context", default=None)
_Kind = TypeVar("_Kind", bound=Context)


def current(kind: type[_Kind], method: str) -> _Kind:
    context = _current.get()
    if not isinstance(context, kind):
        raise RuntimeError(f"this context exists only inside an op's {method} method")
    return context
