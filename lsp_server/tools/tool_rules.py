"""Holds a whole tool against the user's rules."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from attrs import evolve

from lsp_server.config.rules import Rule, restriction
from lsp_server.protocol.visible import one_line
from lsp_server.tools.tool import Question, Tool, ToolContext


def under_rules(tools: Iterable[Tool], rules: tuple[Rule, ...]) -> Iterator[Tool]:
    """A forbidden one is not offered, and one that the user wants to be asked about asks first."""
    for tool in tools:
        like = ["search_replace"] if tool.name == "rename_symbol" else []
        if not (rule := restriction(rules, "tool", tool.name, *like)):
            yield tool
        elif rule.decision == "prompt":
            yield evolve(tool, run=partial(_asking, tool, rule))


async def _asking(tool: Tool, rule: Rule, context: ToolContext, arguments: dict[str, Any]) -> str:
    shown, why = json.dumps(arguments, indent=2, ensure_ascii=False), f"Approval is asked for by {rule.cited}."
    await context.ask(
        Question("tool", one_line(f"{tool.describe(arguments)}?"), shown, (why,), ("rule", tool.name, rule.text))
    )
    return await tool.run(context, arguments)
