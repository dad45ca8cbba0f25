"""Between Python's objects and addresses, and threads for callbacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from acl import _absent
from acl._native.util import bytes_to_ptr, numpy_to_ptr, ptr_to_bytes, ptr_to_numpy
from acl._threads import start_thread, stop_thread

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = [
    "bytes_to_ptr",
    "numpy_contiguous_to_ptr",
    "numpy_to_ptr",
    "ptr_to_bytes",
    "ptr_to_numpy",
    "start_thread",
    "stop_thread",
]


def numpy_contiguous_to_ptr(array: NDArray[Any]) -> tuple[int, NDArray[Any]]:
    """Returns an address, and the array that lies there: a copy, if this one is not contiguous."""
    dense = array if array.flags.c_contiguous else array.copy(order="C")
    return numpy_to_ptr(dense), dense


if not TYPE_CHECKING:
    __getattr__ = _absent.refusal(__name__)
