"""ACL's statuses as exceptions."""

from typing import TypeVar

import acl

_Value = TypeVar("_Value")


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"{acl.get_recent_err_msg()} (ACL error {status})")


def value_of(result: tuple[_Value, int]) -> _Value:
    check(result[1])
    return result[0]
