"""The base of the objects that a callback may use only while it runs."""


class Borrowed:
    """An object that expires when the callback that it was lent to returns."""

    _expired = False

    def _expire(self) -> None:
        self._expired = True

    def _check_alive(self) -> None:
        if self._expired:
            raise RuntimeError(
                f"this {type(self).__name__} expired when its callback returned; "
                "copy what you need from it while the callback runs"
            )
