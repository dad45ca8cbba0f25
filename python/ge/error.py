"""The exception that a failed operation raises."""

from collections.abc import Mapping

__all__ = ["GeError"]


class GeError(RuntimeError):
    """`api_name` and `context` say which call failed and on what, where that is known."""

    def __init__(
        self,
        error_message: str = "",
        api_name: str | None = None,
        context: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(error_message)
        self.error_message = error_message
        self.api_name = api_name
        self.context = dict(context or {})
