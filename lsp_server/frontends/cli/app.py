"""Parses the command line, runs the command, and turns what went wrong into a message and a status."""

import inspect
import logging
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Literal

from cyclopts import App, Group, Parameter
from cyclopts.exceptions import (
    CoercionError,
    CycloptsError,
    MissingArgumentError,
    UnknownCommandError,
    UnknownOptionError,
    UnusedCliTokensError,
)

from lsp_server import __version__
from lsp_server.concurrency import run_for_good
from lsp_server.frontends.cli.commands import agents, daemon, panel, proposals, results, setup, work
from lsp_server.frontends.cli.invocation import SUCCESS, status_of
from lsp_server.frontends.cli.screen import Screen
from lsp_server.protocol.errors import BadParams, InternalError, InvalidState, RequestError

_JSON_FLAG = re.compile(r"--json(=(?i:true|t|yes|y|1))?")
_GROUPS: dict[str, dict[str, Callable[..., object]]] = {
    "Work": {
        "ui": panel.ui,
        "run": work.run,
        "attach": work.attach,
        "steer": work.steer,
        "stop": work.stop,
        "resume": work.resume,
        "list": agents.list_,
        "show": agents.show,
        "close": agents.close,
    },
    "Review": {
        "diff": proposals.diff,
        "apply": proposals.apply,
        "reject": proposals.reject,
        "resolve": proposals.resolve,
        "undo": proposals.undo,
        "choose": results.choose,
        "take": results.take,
        "commit": results.commit,
    },
    "Set up": {
        "doctor": setup.doctor,
        "roles": setup.roles,
        "context": setup.context,
        "trust": setup.trust,
        "serve": setup.serve,
        "schema": setup.schema,
        "daemon": daemon.daemon,
    },
}


class _Log(logging.Handler):
    """A traceback can quote a model."""

    def emit(self, record: logging.LogRecord) -> None:
        Screen().warn(self.format(record))


def _app() -> App:
    app = App(
        name="subagent-lsp",
        help="Coding agents that work in private drafts while you keep typing.",
        version=f"subagent-lsp {__version__}",
        help_epilogue="New here? `subagent-lsp doctor` checks the setup. Then, in a project:\n\n"
        "  subagent-lsp run --scope 'src/**' 'Fix the failing test.'",
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False, show_default=False),
    )
    for place, (title, commands) in enumerate(_GROUPS.items()):
        group = Group(title, sort_key=place)
        for order, (name, command) in enumerate(commands.items()):
            app.command(command, name=name, group=group, sort_key=order, help_epilogue="")
    app.command(_completion, name="completion", group=group, sort_key=len(commands), help_epilogue="")
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_GROUPS))
    return app


def _completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script with which a shell completes commands, flags, ids and roles.

    :param shell: In bash, add this to ~/.bashrc: eval "$(subagent-lsp completion bash)"
    """
    # The script for zsh only defines its function.
    registration = "compdef _cyclopts_subagent-lsp subagent-lsp\n" if shell == "zsh" else ""
    Screen().out.outlet.write(_app().generate_completion(shell=shell) + registration)


def execute(arguments: Sequence[str]) -> int:
    logging.basicConfig(handlers=[_Log(logging.WARNING)], format="%(name)s: %(message)s")
    if arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    try:
        command, bound, _ = _app().parse_args(arguments, print_error=False, exit_on_error=False)
        result = command(*bound.args, **bound.kwargs)
        return run_for_good(result) if inspect.iscoroutine(result) else SUCCESS
    except CycloptsError as error:
        return _refuse(BadParams("invalidParams", complaint(error)), arguments)
    except RequestError as refusal:
        return _refuse(refusal, arguments)
    except OSError as error:
        return _refuse(InvalidState("systemError", str(error)), arguments)
    except Exception as error:
        logging.getLogger(__name__).exception("An internal error")
        return _refuse(InternalError(error), arguments)


def _refuse(refusal: RequestError, arguments: Sequence[str]) -> int:
    """It looks for the flag itself, since the arguments may be what was refused."""
    screen = Screen()
    screen.error(str(refusal))
    if any(map(_JSON_FLAG.fullmatch, takewhile(lambda argument: argument != "--", arguments))):
        screen.out.json({"error": refusal.as_json()})
    return status_of(refusal)


def complaint(error: CycloptsError) -> str:
    command = " ".join(["subagent-lsp", *(error.command_chain or ())])
    return f"{_cause(error).strip()} See `{command} --help`."


def _cause(error: CycloptsError) -> str:
    first = error.unused_tokens[0] if error.unused_tokens else ""
    match error:
        case UnknownCommandError() if first.startswith("-"):
            return f"A command comes first, and flags such as {first:.40} after it."
        case UnknownCommandError() if " " in first:
            return "That is no command. To give an agent a task, put `run` before it."
        case UnknownCommandError():
            return str(error).partition("Available commands")[0]
        case UnusedCliTokensError():
            advice = "Put quotes around a text of several words, and around a glob, which the shell would expand."
            return f"Too many arguments, from {first!r:.100} on. {advice}"
        case UnknownOptionError() if " " in (error.token.keyword or error.token.value):
            return "A text that starts with a dash is taken for a flag. Put it last, with -- before it."
        case MissingArgumentError() if error.argument:
            name = error.keyword or error.argument.name
            return f"{name} needs a value." if name.startswith("-") else f"{name} is missing."
        case CoercionError() if error.token and error.target_type is int:
            return f"{error.token.keyword} takes a whole number, not {error.token.value!r:.100}."
    return str(error)
