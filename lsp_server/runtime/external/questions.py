"""An agent's requests for permission, as our approvals."""

import json
from pathlib import Path

import anyio
from attrs import evolve

from lsp_server.config.rules import Rule, restriction
from lsp_server.config.settings import ExternalAgent
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.external.events import Call
from lsp_server.runtime.external.policy import level_of
from lsp_server.tools.command_rules import restriction_of
from lsp_server.tools.tool import Question, ToolContext, ToolError

_EDITS = ("edit", "delete", "move")


async def permit(agent: ExternalAgent, context: ToolContext, cwd: Path, call: Call, *, accepts_edits: bool) -> None:
    """Raises ToolError with the reason for a refusal. `accepts_edits`: an edit in the scope needs no question."""
    level = level_of(agent, context)
    if call.kind == "switch_mode":
        raise ToolError("Your mode is fixed by the user's settings.")
    rule = await anyio.to_thread.run_sync(_restriction, context, cwd, call)
    if rule and rule.decision == "forbidden":
        raise ToolError(f"That is forbidden by {rule.cited}.")
    if rule:
        question = _question(agent, cwd, call)
        await context.ask(evolve(question, remarks=(*question.remarks, f"Approval is asked for by {rule.cited}.")))
        context.approved_edits.update(filter(None, (_in_workspace(context, cwd, path) for path in call.paths)))
    if call.kind in _EDITS:
        if level == "read-only":
            raise ToolError("You may only read.")
        paths = await anyio.to_thread.run_sync(lambda: [_in_workspace(context, cwd, path) for path in call.paths])
        if barred := [path for path in paths if path is not None and not context.draft.scope.allows(path)]:
            raise ToolError(f"{', '.join(barred)} is outside your scope.")
        if cwd != context.draft.root and any(Path(path).is_relative_to(context.draft.root) for path in call.paths):
            raise ToolError(f"That is the user's own folder. Work in your draft, {cwd}.")
        if accepts_edits and paths and None not in paths:
            return
    if level != "full-access" and not rule:
        await context.ask(_question(agent, cwd, call))


def _restriction(context: ToolContext, cwd: Path, call: Call) -> Rule | None:
    if call.command:
        return restriction_of(call.command, context.settings, context.draft, context.environ)
    paths = ((context.draft.root / (_in_workspace(context, cwd, path) or path)).as_posix() for path in call.paths)
    return restriction(context.settings.rules, "edit" if call.kind in _EDITS else "read", *paths)


def _in_workspace(context: ToolContext, cwd: Path, given: str) -> str | None:
    path = cwd / given
    try:
        real = resolve(context.draft, str(path.relative_to(cwd) if path.is_relative_to(cwd) else path))
    except OSError:
        return None
    return relative(context.draft, real)


def _question(agent: ExternalAgent, cwd: Path, call: Call) -> Question:
    warning = f"{agent.name} does this under its own policy: it may reach the network, and files outside the draft."
    if command := call.command:
        folder = str(call.input.get("cwd") or cwd)
        remarks, title = tuple(filter(None, [f"In {folder}", call.text, warning])), f"Let {agent.name} run a command?"
        identity = ("external", agent.name, command, folder)
        return Question("command", title, command, remarks, identity, command=command, cwd=folder)
    arguments = json.dumps(call.input, indent=2, ensure_ascii=False) if call.input else ""
    facts = tuple(filter(None, [call.title, *call.paths, call.text, arguments]))
    title = f"Allow {agent.name}: {one_line(call.title)}?"
    return Question("tool", title, "\n\n".join(facts), (warning,), ("external", agent.name, *facts))
