"""Names for paths that mean the same in another checkout and on another machine.

A path is named from an anchor, such as a plug-in's folder. The right anchor is the one that the
code built the path from, which cannot be seen. So a path gets a name for each likely one, and an
entry holds only where all of them do.
"""

import os
import re

from ge._tracking.origins import LIBRARIES, is_within, origin_of

CWD = "cwd"
ABSOLUTE = ""

_SPELLED_PATH = re.compile(r"(?<![\w.])/[^\s\"'`,;:{}%<>()\[\]\\]+")


def _shared_depth(first: str, second: str) -> int:
    return os.path.commonpath([first, second]).rstrip("/").count("/")


def _relative(path: str, folder: str) -> str:
    return (
        path[len(folder) + 1 :] if path.startswith(folder + "/") else os.path.relpath(path, folder)
    )


class Places:
    def __init__(self, anchors: dict[str, str]) -> None:
        self.anchors = anchors
        self._spelled: set[str] = set()
        self._beside_spelled: set[str] = set()

    def notice(self, text: str) -> None:
        """Note the absolute paths in a text that a plug-in has seen, since it may follow them."""
        for match in _SPELLED_PATH.findall(text):
            path = os.path.normpath(match)
            self._spelled.add(path)
            self._beside_spelled.add(os.path.dirname(path))
        self._spelled -= {"/", "//"}
        self._beside_spelled -= {"/", "//"}

    def search_anchors(self, path: str) -> set[str]:
        """The innermost of the folders that imports search, among those that hold the path."""
        holders = {
            label: len(folder)
            for label, folder in self.anchors.items()
            if label.startswith(("plugin", "pythonpath")) and is_within(path, folder)
        }
        return {label for label, length in holders.items() if length == max(holders.values())}

    def names(self, path: str, roots: set[str]) -> list[tuple[str, str]]:
        """Anchors and names for a normalised path, given the anchors that its reader knows of."""
        if not path.startswith("/"):
            return [(CWD, path)]
        if label := self._installation_holding(path):
            return [(label, _relative(path, self.anchors[label]))]
        if origin_of(path) in LIBRARIES:
            return [(ABSOLUTE, path)]
        folders = [self.anchors[label] for label in roots]
        spelled = self._spelled_starts(path, self._spelled)
        if any(self._is_apart(start, folders) for start in spelled):
            return [(ABSOLUTE, path)]
        names = [(label, _relative(path, self.anchors[label])) for label in self._near(path, roots)]
        if spelled or not names or self._spelled_starts(path, self._beside_spelled):
            names.append((ABSOLUTE, path))
        return names

    def _installation_holding(self, path: str) -> str:
        # Site folders come first, as one of them may lie in the standard library's.
        for kind in ("site", "stdlib"):
            for label, folder in self.anchors.items():
                if label.startswith(kind) and is_within(path, folder):
                    return label
        return ""

    def _near(self, path: str, roots: set[str]) -> list[str]:
        depths = {label: _shared_depth(path, self.anchors[label]) for label in roots}
        deepest = max([1, *depths.values()])
        # A relative path that was made absolute can lead anywhere below the working folder.
        return sorted(
            label
            for label, depth in depths.items()
            if depth == deepest or (label == CWD and is_within(path, self.anchors[CWD]))
        )

    @staticmethod
    def _spelled_starts(path: str, spelled: set[str]) -> list[str]:
        # Any prefix, since a name may be completed as in f"/data/table_{n}.json".
        return [path[:end] for end in range(2, len(path) + 1) if path[:end] in spelled]

    @staticmethod
    def _is_apart(start: str, folders: list[str]) -> bool:
        return not any(folder.startswith(start) or is_within(start, folder) for folder in folders)
