"""Names for paths that mean the same in another checkout and on another machine.

A path is named from an anchor, such as a plug-in's folder, only where it is known to have been
built from there. The tracker takes any other in full, and ties the entry to the anchors in doubt.
"""

import itertools
import opcode
import os
import re
import sys

from ge import _bridge
from ge._bridge import Anchor, AnchorKind
from ge._tracking import tracker
from ge._tracking.locations import ERRORS, Uses
from ge._tracking.origins import LIBRARIES, Origin, callers, is_within, origin_of, origin_of_frame
from ge._tracking.tracker import Route

# An installed package would take too long to parse.
_SHOWS_OWN_PLACE = re.compile(rb"__(file|path|spec)__|resources")
_SHOWS_ANY_PLACE = re.compile(rb"_getframe|currentframe|inspect\.(get|stack)|sys\.path")

_anchors: list[Anchor] = []
_fixed_folders: set[str] = set()  # What .pth files add stays where it is when a checkout moves.
_modules: dict[str, tuple[Uses, list[Route]]] = {}  # The user's, by their files.
_search_folders: list[tuple[str, int]] = []  # For each module that adds one, its steps up.
_variables: set[str] = set()
_mentions: set[str] = set()


def start(anchors: list[Anchor]) -> None:
    _anchors.extend(anchors)
    _fixed_folders.update(set(sys.path) - {anchor.folder for anchor in anchors})


def site_folders() -> list[str]:
    return [anchor.folder for anchor in _anchors if anchor.kind is AnchorKind.SITE]


def by_installation(path: str) -> list[Route]:
    (anchor,) = (anchor for anchor in _anchors if anchor.kind is AnchorKind.INSTALLATION)
    return [(anchor.label, os.path.relpath(path, anchor.folder))]


def is_source(path: str) -> bool:
    return path in _modules


def _from_module(file: str, up: int, path: str) -> list[Route]:
    """`path` by so many steps up from the file, even where fewer would lead there."""
    start = os.path.normpath(file + "/.." * up)
    return [
        (anchor, os.path.normpath(f"{name}{'/..' * up}/{os.path.relpath(path, start)}"))
        for anchor, name in _modules[file][1]
    ]


def by_search(path: str) -> list[Route]:
    """For what an import came to through sys.path."""
    if not path.startswith("/"):
        return []
    found: list[Route] = []
    for entry in (entry for entry in sys.path if isinstance(entry, str)):
        with tracker.paused():
            folder = os.path.abspath(entry)
        if not is_within(path, folder):
            continue
        kinds = (AnchorKind.PLUGIN, AnchorKind.PYTHON_PATH, AnchorKind.SITE)
        known = [
            (anchor.label, os.path.relpath(path, anchor.folder))
            for anchor in _anchors
            if (anchor.folder == entry and anchor.kind in kinds)
            or (anchor.kind is AnchorKind.WORKING_FOLDER and not entry.startswith("/"))
        ]
        for file, up in _search_folders:
            if is_within(folder, os.path.normpath(file + "/.." * up)):
                known += _from_module(file, up, path)
        found += known if known and entry not in _fixed_folders else [*known, ("", path)]
    return found or [("", path)]


def by_site(path: str) -> list[Route]:
    """For what the running code is reading, if it is known to build the path from `__file__`."""
    frame = next((frame for frame in callers() if origin_of_frame(frame) not in LIBRARIES), None)
    if frame is None or not path.startswith("/") or sys.version_info < (3, 11):
        return []
    code = frame.f_code
    if code.co_filename not in _modules:
        return []
    place = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
    in_loop = code.co_code[frame.f_lasti] == opcode.opmap["FOR_ITER"]
    up = _modules[code.co_filename][0].sites.get(place[1::2] + (place[::2] if in_loop else ()))
    return [] if up is None else _from_module(code.co_filename, up, path)


def note_working_folder(*, is_shown: bool) -> None:
    for anchor in _anchors:
        if anchor.kind is AnchorKind.WORKING_FOLDER:
            (_bridge.note_location if is_shown else _bridge.note_base)(anchor.label)


def show_every_place() -> None:
    for anchor in _anchors:
        if anchor.kind is not AnchorKind.WORKING_FOLDER:
            _bridge.note_location(anchor.label)


def note_failure() -> None:
    """Its exception will name the path."""
    if ERRORS in _mentions:
        show_every_place()


def note_module(file: str, routes: list[Route], source: bytes) -> None:
    """Before it runs."""
    if origin_of(file) is Origin.INSTALLED:
        shows_own, shows_any = (
            bool(w.search(source)) for w in (_SHOWS_OWN_PLACE, _SHOWS_ANY_PLACE)
        )
    else:
        try:
            uses = Uses(source)
        except (SyntaxError, ValueError, RecursionError):
            return show_every_place()
        _modules[file] = uses, routes or [("", file)]
        _search_folders.extend((file, up) for up in uses.search_folders)
        _variables.update(uses.variables)
        _mentions.update(uses.mentions)
        is_reached = bool(_variables & _mentions) or (bool(_variables) and "*" in _mentions)
        shows_own, shows_any = uses.shows_own_place, uses.shows_any_place or is_reached
    if shows_any:
        show_every_place()
    for anchor in (anchor for anchor, _ in routes if anchor):
        if shows_own:
            _bridge.note_location(anchor)
        elif file in _modules and _modules[file][0].sites:
            _bridge.note_base(anchor)
    return None
