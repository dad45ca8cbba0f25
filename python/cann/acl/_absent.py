"""What Huawei's `acl` has and this one lacks."""

from collections.abc import Callable
from typing import NoReturn


def refusal(module: str, remedy: str = "") -> Callable[[str], NoReturn]:
    """A module's __getattr__. Its error is the kind that lets `hasattr` choose another way."""

    def refuse(name: str) -> NoReturn:
        advice = remedy or "docs/acl-python.md says what there is"
        raise AttributeError(f"omkit has no {module}.{name}: {advice}")

    return refuse
