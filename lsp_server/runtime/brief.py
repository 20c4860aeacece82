"""What goes with an agent's task. It is kept out of the system prompt, which siblings share for the cache's sake."""

import os
import platform
import time
from datetime import date
from functools import lru_cache
from pathlib import Path

from lsp_server.drafts import git
from lsp_server.drafts.files import read_file
from lsp_server.protocol.visible import one_line, some
from lsp_server.runtime.context import Context

_SYSTEMS = {"Darwin": "macOS"}


def brief(context: Context) -> str:
    """Blocks."""
    agent, system = context.agent, platform.system()
    lines = [f"Today is {date.today()}, on {_SYSTEMS.get(system, system)}.", *_repository(context)]
    if context.writes:
        scopes = [", ".join(each.scope or ()) for each in agent.lineage() if not each.snapshot.group]
        lines.append(
            f"You may change only: {scopes[0]}" + "".join(f", within: {each}" for each in scopes[1:] if each != "**")
        )
        if check := context.settings.verify if agent.verify is None else agent.verify:
            lines.append(f"When you finish, your change is checked with `{one_line(check, 1000)}`.")
        elif agent.root.verify:
            lines.append(f"The whole task will be checked with `{one_line(agent.root.verify, 1000)}`.")
    for path in map(Path, agent.config.images):
        try:
            file = read_file(path)
        except OSError:
            file = None
        lines.append(f"The picture {path.name}: {context.attach(file.data) if file else 'it cannot be read now.'}")
    return context.masking.masker.mask("\n".join(lines))


def _repository(context: Context) -> list[str]:
    root = context.draft.root
    if not git.repository(root):
        return ["The workspace is not in a git repository."]
    branch = git.branch(root)
    changed = sorted({*_changed(root, time.monotonic() // 2), *context.draft.parent.overlay()})
    state = f"Uncommitted before you began: {some(changed, 20)}." if changed else "Nothing is uncommitted."
    return [f"{f'The branch is {one_line(branch, 200)}' if branch else 'No branch is checked out'}. {state}"]


@lru_cache(maxsize=8)
def _changed(root: Path, _period: float) -> list[str]:
    """Once for agents that start together. A filter is a program of the repository's, so none may run."""
    if not (found := git.repository(root)):
        return []
    keys = git.fields(git.ask(found, "config", "-z", "--name-only", "--get-regexp", r"^filter\."))
    names = {key.rpartition(".")[0] for key in keys}
    if any("=" in name for name in names):
        return []
    unset = [
        word for name in names for key in ("clean=", "process=", "required=false") for word in ("-c", f"{name}.{key}")
    ]
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", "--", str(root))
    entries = git.fields(git.ask(found, "--no-optional-locks", "--literal-pathspecs", *unset, *status))
    return [os.path.relpath(found.top / entry[3:], root) + ("/" if entry.endswith("/") else "") for entry in entries]
