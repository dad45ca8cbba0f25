"""ONNX Runtime's exceptions. As there, each derives from Exception alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class NoSuchFile(Exception): ...


class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class InvalidProtobuf(Exception): ...


class ModelLoaded(Exception): ...


class NotImplemented(Exception): ...


class InvalidGraph(Exception): ...


class EPFail(Exception): ...


# By rt2::Code, of runtime_rt2/base/error.h. The other codes are Fail.
_BY_CODE = {
    0: InvalidArgument,
    2: InvalidProtobuf,
    3: NotImplemented,
    4: InvalidGraph,
    6: InvalidArgument,
    11: RuntimeException,
}


def for_code(code: int, message: str) -> Exception:
    return _BY_CODE.get(code, Fail)(message)


def translated(error: Exception) -> Exception:
    """For an error of ge.rt2."""
    return for_code(getattr(error, "_code", 0), str(error))


def refuse(what: str, remedy: str) -> NoReturn:
    raise NotImplemented(f"ge.onnxruntime does not support {what}; {remedy}")  # noqa: F901


def refused(name: str, remedy: str) -> Callable[..., NoReturn]:
    """A function or method that ONNX Runtime has."""

    def call(*_args: object, **_options: object) -> NoReturn:
        refuse(name, remedy)

    return call
