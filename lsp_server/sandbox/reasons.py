"""Why a command's change cannot land, in the words that the model and the user read."""

from collections import Counter
from collections.abc import Mapping

from lsp_server.drafts.checkout import OUTSIDE_SPARSE_CHECKOUT, SUBMODULE_NOT_CHECKED_OUT
from lsp_server.protocol import limits

TOO_LARGE = f"past the limit of {limits.FILE_BYTES // limits.MIB} MiB a file"
TOO_MUCH = (
    f"past the limit of {limits.COMMAND_CHANGED_FILES:,} files or {limits.COMMAND_CHANGED_BYTES // limits.MIB} MiB"
    " a command"
)
UNREADABLE = "not readable"
MAY_BE_MOVED = "deleted by a command whose other files were discarded"
SPARSE_CHANGED = "removed while the sparse checkout was changed"
SUBMODULE_ELSEWHERE = "in a submodule that is not checked out at this commit"

TOO_DEEP = (
    f"discarded, being more than {limits.COMMAND_FOLDER_DEPTH} folders or {limits.COMMAND_FOLDER_PATH_BYTES:,} bytes"
    " deep"
)
DISK_FULL = "discarded, since the disk that holds the drafts ran out of room"

SUBMODULE_MOVED = "a submodule at another commit, which a proposal cannot hold"
SUBMODULE_ADDED = "a new submodule or worktree, which a proposal cannot hold"
SUBMODULE_REMOVED = "a removed submodule, which a proposal cannot hold"
SUBMODULE_LIST = "goes with a submodule that was added or removed"

OF_SUBMODULES = {SUBMODULE_MOVED, SUBMODULE_ADDED, SUBMODULE_REMOVED}

# These hold for as long as the draft shows the file so.
OF_ARTIFACTS = {
    *(TOO_LARGE, TOO_MUCH, UNREADABLE, MAY_BE_MOVED, SPARSE_CHANGED),
    *(OUTSIDE_SPARSE_CHECKOUT, SUBMODULE_NOT_CHECKED_OUT, SUBMODULE_ELSEWHERE, SUBMODULE_LIST),
}

_MOST_NAMED = 100


def by_folder(left_out: Mapping[str, str]) -> dict[str, str]:
    """A flood of files is named by its folders, and at worst as `.`."""
    named: dict[str, str] = {}
    for reason in Counter(left_out.values()):
        paths = {path for path, why in left_out.items() if why == reason}
        while len(paths) > _MOST_NAMED:
            depth = max(path.count("/") for path in paths)
            paths = {"/".join(path.split("/")[:depth]) or "." for path in paths}
        named |= dict.fromkeys(sorted(paths), reason)
    return named
