"""What an agent is told of the project's ways: as it starts, and when it first works in a place that has its own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from lsp_server.drafts.view import relative, resolve
from lsp_server.models.messages import Message
from lsp_server.protocol import limits
from lsp_server.protocol.visible import cut_middle, some
from lsp_server.runtime.context import Context
from lsp_server.sandbox.denied_files import not_hidden
from lsp_server.sandbox.outputs import is_installed
from lsp_server.tools.bash_secrets import possible_paths
from lsp_server.tools.instructions import Given, Instructions
from lsp_server.tools.skills import find_skills, preloaded, skills_prompt

_MOST_PATHS = 200
_START = 400  # characters by which a text is known in the thread


class Guidance:
    """Making one blocks, and so does `for_call`."""

    def __init__(self, context: Context, of_servers: Mapping[str, str]) -> None:
        self._context, self._notices = context, list[str]()
        self._instructions = instructions = Instructions(context.draft, context.settings, context.environ)
        skills, names = find_skills(context.draft.root, context.settings, context.environ), context.agent.role.skills
        whole = preloaded(skills, names)
        self._notices += [
            f"There is no skill {name}, which its role names." for name in names if not preloaded(skills, [name])
        ]
        if context.agent.role.allows("bash"):
            self._notices += not_hidden(context.settings.rules, context.draft.root).values()
        parts = [
            instructions.prompt,
            *(
                f"# The skill {skill.name} ({skill.path})\n\n{cut_middle(skill.text, limits.INSTRUCTIONS_BYTES)}"
                for skill in whole
            ),
            skills_prompt([skill for skill in skills if skill not in whole]),
            *(f"# From the MCP server {name}\n\n{text}" for name, text in of_servers.items()),
        ]
        self._note(instructions.given)
        self.prompt = context.masking.fresh_masker().mask("\n\n".join(filter(None, parts)))

    def tell_user(self) -> None:
        while self._notices:
            self._context.notice(self._notices.pop(0))

    def for_call(self, arguments: Mapping[str, Any], changed: Sequence[str], thread: Sequence[Message]) -> str:
        """The thread itself says what has been given, so a text comes again once compaction has removed it."""
        mask = self._context.masking.masker.mask

        def is_known(text: str) -> bool:
            ends = mask(text[:_START]), mask(text[-_START:])
            return any(ends[0] in each.text and (ends[1] in each.text or "[Cut here." in each.text) for each in thread)

        paths = list(dict.fromkeys([*self._named(arguments), *changed]))[:_MOST_PATHS]
        self._note(given := self._instructions.for_paths(paths, is_known))
        return mask("".join(f"\n\n{each.section}" for each in given))

    def _named(self, arguments: Mapping[str, Any]) -> Iterator[str]:
        draft, command = self._context.draft, arguments.get("command")
        words = [value for key in ("file_path", "path") if isinstance(value := arguments.get(key), str)]
        if isinstance(command, str):
            words += [
                word for word in possible_paths(command, self._context.environ) if os.path.lexists(draft.root / word)
            ]
        for word in words:
            with suppress(OSError, ValueError):
                # What a dependency ships is no instruction of this project's.
                if (path := relative(draft, resolve(draft, word))) and not is_installed(f"{path}/"):
                    yield path

    def _note(self, given: Sequence[Given]) -> None:
        problems, name_of = self._instructions.problems, self._instructions.name_of
        if cut := [each.name for each in given if each.is_cut]:
            self._notices.append(f"These instructions were cut to fit project_doc_max_bytes: {some(cut)}.")
        self._notices += [f"{name_of(path)}: {text}." for path, text in dict.fromkeys(problems)]
        problems.clear()
