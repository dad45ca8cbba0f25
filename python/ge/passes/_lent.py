"""What is lent to a hook, and expires when the hook returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ge import _bridge, _tracking
from ge._arguments import expect, expect_name
from ge.error import GeError
from ge.graph import Node

if TYPE_CHECKING:
    from ge._bridge import _Match


@dataclass(frozen=True)
class NodeIo:
    """A tensor, as its producer and that node's output port."""

    node: Node
    index: int = 0


def _expired(kind: str, pass_name: str) -> GeError:
    return GeError(
        f"this {kind} was lent to a hook of pass '{pass_name}', which has returned, so it has "
        "expired; keep what you need from it instead"
    )


class PassContext:
    __slots__ = ("_lender", "_root")

    def __init__(self, root: _bridge.Graph, lender: str, /) -> None:
        self._root: _bridge.Graph | None = root
        self._lender = lender

    def get_pass_name(self) -> str:
        return _bridge.pass_name(self._live())

    def set_pass_name(self, name: str) -> None:
        _bridge.set_pass_name(self._live(), expect_name(name, "name"))

    def get_error_message(self) -> str:
        return _bridge.error_message(self._live())

    def set_error_message(self, message: str) -> None:
        """Shown if the pass fails, and in the report if this hook turns a match down."""
        _bridge.set_error_message(self._live(), expect(message, str, "message"))

    def get_option_value(self, key: str) -> str:
        value = _bridge.option(self._live(), expect(key, str, "key"))
        if value is None:
            message = f"the option '{key}' is not set; give it as --pass_option={key}=VALUE"
            raise GeError(message, "get_option_value", {"key": key})
        return value

    def depends_on(self, path: str | os.PathLike[str]) -> None:
        """Tells the cache of a file or folder that the pass reads in a way that it cannot see."""
        self._live()
        _tracking.depends_on(path)

    def _live(self) -> _bridge.Graph:
        if self._root is None:
            raise _expired("PassContext", self._lender)
        return self._root


class MatchResult:
    __slots__ = ("_lender", "_match", "_pattern_name")

    def __init__(self, match: _Match, pattern_name: str, lender: str, /) -> None:
        self._match: _Match | None = match
        self._pattern_name = pattern_name
        self._lender = lender

    def get_matched_nodes(self) -> list[Node]:
        """In the pattern's order, with the Const nodes."""
        graph, region, _ = self._live()
        return [Node(graph, node) for node in region[0]]

    def get_captured_tensor(self, index: int) -> NodeIo:
        graph, _, captures = self._live()
        if not 0 <= index < len(captures):
            raise GeError(
                f"'{self._pattern_name}' has {len(captures)} captures, so none at {index}"
            )
        if (port := captures[index]) is None:
            raise GeError(
                f"capture {index} of '{self._pattern_name}' is in an alternative that did not "
                "match; ask has_captured_tensor first"
            )
        return NodeIo(Node(graph, port[0]), port[1])

    def has_captured_tensor(self, index: int) -> bool:
        """False for one that is only in an alternative that was not taken."""
        captures = self._live()[2]
        return 0 <= index < len(captures) and captures[index] is not None

    def get_pattern_graph_name(self) -> str:
        self._live()
        return self._pattern_name

    def _live(self) -> _Match:
        if self._match is None:
            raise _expired("MatchResult", self._lender)
        return self._match

    def __str__(self) -> str:
        nodes = ", ".join(node._label() for node in self.get_matched_nodes())
        return f"match of '{self._pattern_name}': {nodes}"
