"""Of DVPP there is only the allocator."""

from typing import TYPE_CHECKING

from acl import _absent
from acl._native.media import *  # noqa: F403

if not TYPE_CHECKING:
    __getattr__ = _absent.refusal(
        __name__, "of DVPP it has only dvpp_malloc and dvpp_free; use OpenCV or Pillow for images"
    )
