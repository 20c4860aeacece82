"""The roles that ship with the package, and those that stand for external agents."""

from functools import cache
from pathlib import Path

from lsp_server.config.settings import ExternalAgent
from lsp_server.config.toml import parse_toml
from lsp_server.roles.role import Role


@cache
def built_in_roles() -> dict[str, Role]:
    roles = {}
    for path in sorted(Path(__file__).with_name("data").glob("*.toml")):
        table = parse_toml(path.read_text(encoding="utf-8"))
        roles[path.stem] = Role(
            name=path.stem,
            description=table["description"],
            instructions=table["instructions"].strip(),
            permission=table["permission"],
            source=str(path),
            built_in=True,
            difficulty=table.get("difficulty"),
            delegates=table.get("delegates", False),
            on_delegating=table.get("on_delegating", "").strip(),
            only_coordinates=table.get("only_coordinates", False),
            default_scope=tuple(table.get("default_scope", ())) or None,
        )
    return roles


def external_role(agent: ExternalAgent, source: str) -> Role:
    reads = agent.permission == "read-only"
    program = {"codex": "Codex", "claude-code": "Claude Code", None: "An agent"}[agent.kind]
    return Role(
        name=agent.name,
        description=f"{program}, run as an external program. {'Reads only.' if reads else 'Writes within a scope.'}",
        instructions="",
        permission="explore" if reads else "worker",
        source=source,
        external=agent,
    )
