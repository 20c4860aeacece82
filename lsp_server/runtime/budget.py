"""The token budget of a whole tree."""

from lsp_server.protocol.types import Usage
from lsp_server.runtime.context import Context
from lsp_server.state.run_result import StopRun


def check_budget(context: Context) -> None:
    budget, spent = context.settings.agents.token_budget, context.member.tree.root.agent.tree_usage.total
    if budget and spent >= budget:
        raise StopRun(
            "budget", f"The token budget is spent: {spent:,} of {budget:,}. Raise agents.token_budget to go on."
        )


def spend(context: Context, usage: Usage) -> None:
    """The spender may still act on the reply that it paid for; the others end now."""
    context.member.spend(usage)
    try:
        check_budget(context)
    except StopRun as halt:
        for member in context.member.tree.members.values():
            if member.run and member is not context.member:
                member.run.stop(halt.result)
