"""A command's `sitecustomize` in a copy with a path of its own: imports from the workspace come from the copy.

It runs in the user's Python, which may be old, so it imports nothing of ours.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any


def _moved(path: str) -> str:
    """Not what lies in a folder that was too large to copy."""
    workspace, real = os.environ["SUBAGENT_LSP_WORKSPACE"], os.path.realpath(path)
    if not path or not (real + os.sep).startswith(workspace + os.sep) or "site-packages" in real[len(workspace) :]:
        return path
    return os.environ["SUBAGENT_LSP_COPY"] + real[len(workspace) :]


class _Redirected:
    """The finder of an editable install."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, *arguments: Any, **more: Any) -> Any:
        spec = self._finder.find_spec(*arguments, **more)
        if not (spec and spec.origin) or _moved(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        return spec_from_file_location(spec.name, _moved(spec.origin))


def _main() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120 (as slow)
    if "SUBAGENT_LSP_COPY" in os.environ:
        sys.path[:] = map(_moved, sys.path)
        for place, finder in enumerate(sys.meta_path):
            if "editable" in finder.__module__:
                sys.meta_path[place] = _Redirected(finder)
    own = sys.modules.pop(__name__)
    with suppress(ImportError):
        __import__(__name__)  # the one that this hides
    sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _main()
