"""What a model is told beyond its role's instructions."""

from collections.abc import Collection

from lsp_server.protocol.visible import one_line
from lsp_server.roles.role import Role
from lsp_server.runtime.context import Context

_ROLE_LIST_CHARACTERS = 8000
_ROLE_LINE_CHARACTERS = 450
_PERMISSIONS = {"explore": "reads", "worker": "writes, needs a scope", "inherit": "writes if given a scope"}


def system_prompt(context: Context, guidance: str, *, delegates: bool) -> str:
    role = context.agent.role
    parts = [role.instructions.strip(), role.on_delegating if delegates else "", _situation(context)]
    if delegates:
        parts.append(_role_list(context.agent.tree.launch.settings.catalogs[context.draft.root].roles.values()))
    return "\n\n".join(filter(None, [*parts, guidance]))


def _situation(context: Context) -> str:
    agent = context.agent
    where = f"The workspace is {agent.tree.folder}. Use paths relative to it."
    reader = "the agent that gave you the task" if agent.delegator else "the user"
    if not context.writes:
        return f"{where} You can read it, and change nothing. Your last message is your report to {reader}."
    return (
        f"{where} You work in a private draft of it, while the user may keep typing. "
        f"Your changes and your last message go to {reader} for review."
    )


def _role_list(roles: Collection[Role]) -> str:
    """Descriptions shrink as roles multiply, and then names go; the error for an unknown role offers near ones."""
    lines = [_role_line(role, _ROLE_LINE_CHARACTERS) for role in roles if role.built_in]
    room = _ROLE_LIST_CHARACTERS - len("\n".join(lines))
    from_files = [role for role in roles if not role.built_in]
    for role in from_files:
        line = _role_line(role, min(_ROLE_LINE_CHARACTERS, room // (len(roles) - len(lines)) - 1))
        if (room := room - len(line) - 1) < 0:
            lines.append(f"… and {len(roles) - len(lines)} more")
            break
        lines.append(line)
    return "\n".join(["Roles that you can delegate to:", *lines])


def _role_line(role: Role, width: int) -> str:
    head = f"- {one_line(role.name, 64)}" + (f" ({_PERMISSIONS[role.permission]})" if width > 80 else "")
    spare = width - len(head) - len(": ")
    return f"{head}: {one_line(role.description, spare)}" if spare > 10 else head
