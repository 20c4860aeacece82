"""What a model or a user may be told of a server's words. Every call may block."""

from collections.abc import Callable, Iterable

from lsp_server.config.rules import restriction
from lsp_server.drafts.secrets import is_guarded
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import one_line
from lsp_server.tools.language.pool import Project
from lsp_server.tools.language.problems import Problem

_MESSAGE_CHARACTERS = 300
_GUARDED = "An error in a file that may not be read without asking."


def is_guarded_in(project: Project, path: str) -> bool:
    real = (project.root / path).as_posix()
    return is_guarded(real, project.environ) or bool(restriction(project.settings.rules, "read", real))


def presentable(
    project: Project, problems: Iterable[Problem], mask: Callable[[str], str], *, is_allowed: bool = False
) -> list[Problem]:
    """Masked before they are shortened, since a part of a secret would not be recognised."""
    return [
        each._replace(message=_GUARDED, quote="")
        if not is_allowed and is_guarded_in(project, each.path)
        else each._replace(message=_short(mask(each.message)), quote=one_line(mask(each.quote), 120))
        for each in problems
    ]


def _short(message: str) -> str:
    """Some servers add paragraphs of explanation."""
    return one_line(readable(message).strip().partition("\n\n")[0], _MESSAGE_CHARACTERS)
