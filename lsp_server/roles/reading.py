"""What each format's reader returns."""

from attrs import Factory, define, evolve

from lsp_server.config.faults import Fault, without_stand_in
from lsp_server.config.layer import Layer
from lsp_server.roles.role import Role


@define
class Reading:
    role: Role | None = None  # None: the file is broken
    faults: list[Fault] = Factory(list)
    layer: Layer | None = None  # its settings, before trust has had its say


def skipped(faults: list[Fault]) -> Reading:
    return Reading(faults=[evolve(fault, message=without_stand_in(fault.message)) for fault in faults])


def check_name(name: str, faults: list[Fault]) -> None:
    if len(name) > 128 or not name.isprintable():
        faults.append(Fault(("name",), "must be one line of at most 128 printable characters"))


def first_line(instructions: str) -> str:
    """Stands in for a description, where the format lets a file do without."""
    return instructions.partition("\n")[0].lstrip("# ")[:200]
