"""Reads an AtomCode role: a Markdown file that is named after the role."""

from pathlib import Path

from lsp_server.config.faults import Fault, Unreadable, has_error
from lsp_server.config.spelling import same_word
from lsp_server.config.typos import in_header
from lsp_server.roles.header import Header, read_header
from lsp_server.roles.reading import Reading, check_name, first_line
from lsp_server.roles.role import TOOLS, WRITING_TOOLS, Role

PERMISSIONS = ("explore", "worker")
DIFFICULTIES = ("simple", "hard")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
_KEYS = ("permission", "difficulty", "effort", "model", "model_provider", "when", "tools", "allowed_tools")


def read_atomcode_role(path: Path, text: str) -> Reading:
    try:
        header = read_header(text, _KEYS, {"tools": "tools"}, prose="when")
    except Unreadable as error:
        required = [Fault((key,), "is required in the header", line=0) for key in ("permission", "difficulty")]
        return Reading(faults=[error.fault, *(fault for fault in required if str(fault.key[0]) not in text.lower())])
    check_name(path.stem, header.faults)
    permission = header.choice("permission", PERMISSIONS, required=True)
    difficulty = header.choice("difficulty", DIFFICULTIES, required=True)
    effort = header.choice("effort", EFFORTS)
    tools = _tools(header, explores=permission == "explore")
    if "allowed_tools" in header.fields:
        header.fault("allowed_tools", "is not read in this format; limit tools with `tools`", "hint")
    if not header.body:
        header.faults.append(Fault((), "the instructions are missing after the header", line=text.rstrip().count("\n")))
    if has_error(header.faults):
        return Reading(faults=header.faults)
    when = header.fields["when"].prose(comments=True) if "when" in header.fields else ""
    role = Role(
        name=path.stem,
        description=when or first_line(header.body),
        instructions=header.body,
        permission=permission,
        source=str(path),
        difficulty=difficulty,
        model=header.word("model"),
        model_provider=header.word("model_provider"),
        effort=effort,
        tools=tools,
        denied_tools=frozenset(["bash"] if permission == "explore" else []),
        doubts=in_header(str(path), header.unknown),
    )
    return Reading(role, header.faults)


def _tools(header: Header, *, explores: bool) -> frozenset[str] | None:
    if "tools" not in header.fields:
        return None
    tools = set()
    for word in header.fields["tools"].words():
        tool = word if word.startswith("mcp__") else same_word(word, TOOLS)
        if tool is None:
            header.fault("tools", f"{word!r:.60} is not a tool; choose from {', '.join(TOOLS)}")
        elif explores and tool in (*WRITING_TOOLS, "bash"):
            header.fault("tools", f"{tool} is beyond permission: explore")
        else:
            tools.add(tool)
    return frozenset(tools)
