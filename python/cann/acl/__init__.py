"""Huawei's Python form of ACL, over omkit's libascendcl.

Handles, addresses and enums are ints. A failure is a status, which is the last of a call's results,
and `get_recent_err_msg` says why.
"""

# ruff: noqa: E402, F403
from acl._interpreter import require_matching as _require_matching

_require_matching(__name__, __path__[0], "_native")

import os as _os
import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING

from acl import _absent
from acl import mdl as mdl
from acl import media as media
from acl import op as op
from acl import rt as rt
from acl import util as util
from acl._native import base as _base
from acl._native.base import *


def init(config_path: str | _os.PathLike[str] | None = None) -> int:  # type: ignore[no-redef]
    return _base.init(config_path)


def app_log(level: int, text: str) -> None:
    caller = _sys._getframe(1)
    _base._app_log(level, caller.f_code.co_name, caller.f_code.co_filename, caller.f_lineno, text)


if not _TYPE_CHECKING:
    __getattr__ = _absent.refusal(__name__)
