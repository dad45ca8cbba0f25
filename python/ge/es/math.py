"""GE's name for some of the op functions. Here it offers all of them."""

from typing import TYPE_CHECKING

from ge.es._op_functions import module_hooks

if TYPE_CHECKING:
    from ge._op_stubs import *  # noqa: F403

__getattr__, __dir__ = module_hooks(__name__, built_in=True)
