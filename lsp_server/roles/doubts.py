"""A role file that is not used may have named a provider. The role that stands in for it must not choose another."""

import re
from collections.abc import Iterator, Sequence

from attrs import evolve

from lsp_server.config.faults import Fault
from lsp_server.config.naming import Doubt
from lsp_server.config.typos import in_text
from lsp_server.roles.discovery import RoleFile
from lsp_server.roles.role import Role

_NAME = re.compile(r"^[^\w\n]*+name[^\w\n]++([\w.-]{1,128})", re.MULTILINE | re.IGNORECASE)


def of_broken(file: RoleFile, text: str | None, faults: Sequence[Fault]) -> Iterator[tuple[str, Doubt]]:
    """Each doubt with the name of a role that the file may have been meant for."""
    names = {file.declared.name if file.declared else file.path.stem, *_NAME.findall(text or "")[:1]}
    if file.declared and text is not None:
        keys = (f"{key} = {value}" for key, value in file.declared.table.items() if key != "config_file")
        text = "\n".join([text, *keys])
    why = str(next(fault for fault in faults if fault.severity == "error"))
    for doubt in in_text(str(file.path), text, why):
        yield from ((name.casefold(), evolve(doubt, spares_own=file.in_project)) for name in names)


def of_passed_over(role: Role, winner: Role, why: str) -> list[Doubt]:
    if role.model_provider:
        named = [Doubt(role.source, f"{why}, and it names a provider", provider=role.model_provider, spares_own=True)]
    elif role.model not in (None, winner.model):
        named = [Doubt(role.source, f"{why}, and it names a model", model=role.model, spares_own=True)]
    else:
        named = []
    return [*named, *role.doubts]
