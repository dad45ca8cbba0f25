"""Loading, describing and running models: `x_y` is C's aclmdlXY."""

from typing import TYPE_CHECKING

from acl import _absent
from acl._native.mdl import *  # noqa: F403

if not TYPE_CHECKING:
    __getattr__ = _absent.refusal(__name__)
