"""The options that all sessions share."""

from collections.abc import Mapping

from ge._arguments import expect_options
from ge._options import session_options

__all__ = ["GeApi"]


class GeApi:
    @staticmethod
    def ge_initialize(config: Mapping[str, str]) -> int:
        if not expect_options(config):
            raise ValueError("config must hold at least one option, such as 'ge.exec.deviceId'")
        session_options.set(config)
        return 0

    @staticmethod
    def ge_finalize() -> int:
        session_options.clear()
        return 0
