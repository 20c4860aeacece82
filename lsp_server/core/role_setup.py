"""What an agent of some role would be given and held to, each thing with its source. Every call may block."""

import json
from collections.abc import Iterator
from pathlib import Path

from lsp_server.config.foreign import NOT_READ
from lsp_server.config.rules import restriction
from lsp_server.core.delegation_specs import REVIEW, TASK, TEAM
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import ContextItem
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.roles.role import Role
from lsp_server.runtime.loop import rounds_for
from lsp_server.runtime.loop_factory import own_tool_specs
from lsp_server.sandbox.denied_files import not_hidden
from lsp_server.state.client import Client
from lsp_server.tools.instructions import Given, Instructions
from lsp_server.tools.skills import broken_skills, find_skills, preloaded

_BUILT_IN, _DEFAULT = "built in", "default"
_LIMITS = (
    *("sandbox_mode", "approval_policy", "sandbox_workspace_write.network_access", "verify"),
    *(
        "agents.max_rounds",
        "agents.max_depth",
        "agents.token_budget",
        "agents.cost_budget_usd",
        "project_doc_max_bytes",
    ),
)


class RoleSetup:
    def __init__(self, client: Client, folder: Path, catalog: RoleCatalog, role: Role) -> None:
        self._client, self._folder, self._catalog, self._role = client, folder, catalog, role
        self._settings = client.settings.settings_for(folder, role, None)
        self._view = client.workspace.view(folder)

    def items(self, path: str | None) -> tuple[ContextItem, ...]:
        return (
            *self.instructions(path),
            *self.skills(),
            *self._tools(),
            *self.rules(),
            *self._limits(),
            *self.unused(),
        )

    def instructions(self, path: str | None) -> Iterator[ContextItem]:
        role, found = self._role, Instructions(self._view, self._settings, self._client.environ)
        source = _BUILT_IN if role.built_in else role.source
        text = role.instructions + (role.on_delegating if role.delegates and self._settings.agents.enabled else "")
        yield ContextItem("instructions", f"the role {role.name}", source, len(text.encode(errors="replace")))
        later = found.for_paths([self._inside(path)]) if path else []
        yield from (_item(each, None) for each in found.given)
        yield from (_item(each, f"once it works on {path}") for each in later)
        for each in () if path else (*found.by_path, *found.on_demand):
            when = f"once it works on {', '.join(each.globs)}" if each.globs else "listed, for it to read if it fits"
            if each.globs or each.description:
                yield ContextItem(
                    "instructions", found.name_of(each.path), str(each.path), len(each.text.encode()), when
                )
            else:
                yield ContextItem(
                    "unused", "the whole file", str(each.path), note="it has no pattern and no description"
                )
        for file, why in dict.fromkeys(found.problems):
            yield ContextItem("unused", "instructions", str(file), note=why)

    def skills(self) -> Iterator[ContextItem]:
        skills = find_skills(self._folder, self._settings, self._client.environ)
        whole = preloaded(skills, self._role.skills)
        for skill in skills:
            if skill.is_listed or skill in whole:
                text, note = (skill.text, "in full") if skill in whole else (skill.description, "listed")
                yield ContextItem("skill", skill.name, str(skill.real), len(text.encode(errors="replace")), note)
            else:
                why = "it has disable-model-invocation, so only a role that names it in `skills` gets it"
                yield ContextItem("unused", f"the skill {skill.name}", str(skill.real), note=why)
        for skill in broken_skills(self._folder, self._settings, self._client.environ):
            yield ContextItem("unused", f"the skill {skill.name}", str(self._folder / skill.path), note=skill.fault)

    def rules(self) -> Iterator[ContextItem]:
        for rule in self._settings.rules:
            yield ContextItem(
                "rule", f"{rule.decision} {rule.about} {rule.text}", rule.source, note=rule.justification or None
            )

    def unused(self) -> Iterator[ContextItem]:
        for layer in self._catalog.loaded.layers:
            yield from [ContextItem("unused", ", ".join(layer.unused), layer.source)] if layer.unused else ()
        for rule, why in not_hidden(self._settings.rules, self._view.root).items():
            yield ContextItem("unused", rule.text, rule.source, note=why)
        if self._role.unused:
            yield ContextItem("unused", ", ".join(self._role.unused), self._role.source)
        files = (folder / name for folder in self._catalog.loaded.folders for name in NOT_READ)
        yield from (ContextItem("unused", "the whole file", str(file)) for file in files if file.exists())

    def _tools(self) -> Iterator[ContextItem]:
        role, settings = self._role, self._settings
        if role.external:
            yield ContextItem("tool", "its own", role.source)
            return
        writes = role.permission != "explore" and settings.sandbox_mode != "read-only"
        delegating = (TASK, TEAM, REVIEW) if role.delegates and settings.agents.enabled else ()
        for spec in (*own_tool_specs(settings, writes=writes), *delegating):
            rule = restriction(settings.rules, "tool", spec.name)
            if role.allows(spec.name) and not (rule and rule.decision == "forbidden"):
                size = len(json.dumps([spec.name, spec.description, spec.parameters]))
                yield ContextItem("tool", spec.name, _BUILT_IN, size, "asks first" if rule else None)
        for name, server in settings.mcp_servers.items():
            is_named = any(tool.startswith(f"mcp__{name}__") for tool in role.tools or ())
            rule = restriction(settings.rules, "tool", f"mcp__{name}__*")
            is_barred = rule and rule.decision == "forbidden" and rule.unless == "(?!)"
            if server.enabled and not is_barred and (is_named or role.allows(f"mcp__{name}__*")):
                yield ContextItem("tool", f"mcp__{name}__*", self._source_of("mcp_servers", name), note="an MCP server")

    def _limits(self) -> Iterator[ContextItem]:
        role = self._role
        for name in _LIMITS:
            value: object = self._settings
            for part in name.split("."):
                value = getattr(value, part)
            if name == "agents.max_rounds" and value != rounds_for(role, self._settings, leads=role.only_coordinates):
                yield ContextItem("limit", f"{name} = {value}", self._source_of(*name.split(".")), note="for children")
            elif value is not None:
                source = self._role.source if name == "sandbox_mode" and value == self._role.sandbox_mode else None
                yield ContextItem("limit", f"{name} = {json.dumps(value)}", source or self._source_of(*name.split(".")))

    def _source_of(self, first: str, second: str | None = None) -> str:
        layers = [(layer.source, layer.values) for layer in self._catalog.loaded.layers]
        layers += [
            ("the editor's settings, or a flag", dict(self._client.overrides)),
            (self._role.source, self._role.layer),
        ]
        setting = (
            source for source, values in reversed(layers) if first in values and (not second or second in values[first])
        )
        return next(setting, _DEFAULT)

    def _inside(self, path: str) -> str:
        try:
            if (inside := relative(self._view, resolve(self._view, path))) is not None:
                return inside
        except OSError:
            pass
        raise BadParams("invalidParams", f"{path!r:.200} is not in {self._folder}.")


def _item(given: Given, when: str | None) -> ContextItem:
    note = ", ".join(filter(None, [when, "cut to fit project_doc_max_bytes" if given.is_cut else None]))
    return ContextItem("instructions", given.name, str(given.instruction.path), len(given.text.encode()), note or None)
