"""Options that hold from an initialize call to its finalize call."""

from collections.abc import Mapping

from ge import _bridge
from ge._arguments import expect_options
from ge.error import GeError


class GlobalOptions:
    def __init__(self, initializer: str) -> None:
        self._initializer = initializer
        self._values: dict[str, str] | None = None

    def set(self, options: Mapping[str, str] | None) -> None:
        values = expect_options(options)
        _bridge.check_options([values])
        self._values = values

    def get(self) -> dict[str, str]:
        if self._values is None:
            raise GeError(f"call {self._initializer} first")
        return self._values

    def clear(self) -> None:
        self._values = None


session_options = GlobalOptions("GeApi.ge_initialize")
