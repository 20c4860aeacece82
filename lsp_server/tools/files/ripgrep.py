"""Has ripgrep say which files on disk are worth reading. It may name too many: the caller decides what matches."""

import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from os import fsdecode
from pathlib import Path

from anyio import from_thread
from attrs import frozen

from lsp_server.drafts import checkout, git
from lsp_server.drafts.ignore import DEFAULTS_FILE, IGNORE_FILES
from lsp_server.protocol import limits
from lsp_server.sandbox.backends import find_program
from lsp_server.tools.files.area import walked
from lsp_server.tools.files.patterns import TooSlow
from lsp_server.tools.walk import DraftTree, join, scan

_OPTIONS = (
    "--no-config --files-with-matches --null --hidden --crlf --encoding=utf-8 --path-separator=/ --no-messages"
    " --no-ignore-messages --no-require-git --no-ignore-parent --no-ignore-global"
)
# What ripgrep accepts but reads otherwise: word edges, and operations on classes.
_OTHER_DIALECT = re.compile(r"\\[<>]|\[.*(&&|--|~~|\[(?!:)).*\]\]|\[[^]]*(&&|--|~~)")
_PLAIN_NAME_GLOB = re.compile(r"(?!.*\*\*)(?:[\w.*-]|\{[\w.-]+(?:,[\w.-]+)*\})+")


@frozen
class Prefilter:
    needle: str
    literal: bool
    glob: str
    environ: Mapping[str, str]

    def __call__(self, tree: DraftTree, folder: str) -> Iterator[str]:
        """In the order of a walk, which is what it falls back to."""
        ignored_too = tree.rules.matches(folder, True)
        on_disk = None if ignored_too and tree.artifacts else self._run(tree, folder, ignored_too)
        if on_disk is None:
            return walked(tree, folder)
        prefix = folder and f"{folder}/"
        paths = sorted(on_disk.union(path for path in tree.overlay if path.startswith(prefix)))
        return (path for path in paths if ignored_too or not tree.rules.ignores(path))

    def _run(self, tree: DraftTree, folder: str, ignored_too: bool) -> set[str] | None:
        program = find_program("rg", self.environ)
        root = tree.view.root
        if not program or "\0" in self.needle or (not self.literal and _OTHER_DIALECT.search(self.needle)):
            return None
        command = [program, *_OPTIONS.split(), f"--regexp={self.needle}"]
        command += ["--fixed-strings"] if self.literal else []
        if not self.glob.startswith("!") and _PLAIN_NAME_GLOB.fullmatch(name := self.glob.rpartition("/")[2]):
            command += [f"--type-add=wanted:{name}", "--type=wanted"]
        options = ["--no-ignore"] if ignored_too else _ignore_options(tree, folder)
        found = _paths([*command, *options], [folder], root)
        if found is None or "--no-ignore" in options:
            return found
        # ripgrep skips tracked files too, and carries the outer rules into a repository within.
        inner = _inner_repositories(root, folder)
        folders = [each.relative_to(root).as_posix() for each in inner]
        within = _paths([*command, f"--ignore-file={DEFAULTS_FILE}"], folders, root) if inner else set()
        return None if within is None else found.union(within, _tracked_but_ignored(root, folder, inner))


def _inner_repositories(root: Path, folder: str) -> list[Path]:
    """Submodules, and the clones that lie side by side in the workspace or in the folder."""
    start = root / folder
    beside = [start / name for name, kind in scan(start).items() if kind == "folder"] + ([start] if folder else [])
    clones = list(filter(None, map(git.repository_at, beside)))
    around = filter(None, [git.repository(start), *clones])
    tops = {clone.top for clone in clones}.union(*map(checkout.submodules, around))
    return sorted(top for top in tops if top.is_relative_to(start))


def _tracked_but_ignored(root: Path, folder: str, inner: list[Path]) -> Iterator[str]:
    start = root / folder
    for found in filter(None, map(git.repository, [start, *inner])):
        files = (found.top / path for path in checkout.tracked_but_ignored(found, DEFAULTS_FILE))
        yield from (file.relative_to(root).as_posix() for file in files if file.is_relative_to(start))


def _paths(command: list[str], folders: list[str], root: Path) -> set[str] | None:
    output = _output([*command, "--", *(f"./{folder}" for folder in folders)], root)
    return None if output is None else set(fsdecode(b"\0" + output).replace("\0./", "\0").split("\0")[1:-1])


def _ignore_options(tree: DraftTree, folder: str) -> list[str]:
    """ripgrep gets the ignore files only where it would read them as the draft does."""
    root, parts = tree.view.root, folder.split("/")
    between = ("/".join(parts[:count]) for count in range(1, len(parts)))
    if any(path.endswith(IGNORE_FILES) for path in tree.overlay) or any(
        tree.kind(join(each, name)) for each in between for name in (*IGNORE_FILES, ".git")
    ):
        return ["--no-ignore", "--glob=!.git"]
    names = (".git/info/exclude", *reversed(IGNORE_FILES))
    at_root = [root / name for name in names if folder and (root / name).is_file()]
    return [f"--ignore-file={file}" for file in (DEFAULTS_FILE, *at_root)]


def _output(command: list[str], cwd: Path) -> bytes | None:
    """None if ripgrep cannot do it, as with a look-behind or a back-reference."""
    deadline = time.monotonic() + limits.SEARCH_SECONDS
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=cwd, env={}, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        try:
            while time.monotonic() < deadline:
                try:
                    output, complaint = process.communicate(timeout=0.05)
                except subprocess.TimeoutExpired:
                    from_thread.check_cancelled()
                else:
                    return None if complaint or process.returncode < 0 else output
        finally:
            process.kill()
    raise TooSlow(f"The search is past the limit of {limits.SEARCH_SECONDS} seconds. Give a narrower path.")
