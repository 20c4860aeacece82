"""The flags that several commands share, and the settings that they stand for."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from attrs import evolve, frozen
from cyclopts import Parameter, validators

from lsp_server.client.settings import LOCAL, check_override
from lsp_server.frontends.cli.completion import agent_ids, role_names
from lsp_server.protocol.codec import merged
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import PermissionsParams

Folder = Annotated[
    Path,
    Parameter(name=["--directory", "-C"], metavar="DIR", help="The workspace folder.", show_default="this folder"),
]
AgentId = Annotated[
    str | None,
    Parameter(
        name="ID",
        help="An agent's id, the start of one, or its name. Left out, the newest agent that the command fits.",
        completer=agent_ids,
    ),
]
Role = Annotated[str, Parameter(metavar="ROLE", completer=role_names)]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, in the protocol's types.")]
Count = Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=0))]
HERE = Path()

_MODES = {
    None: PermissionsParams(),
    "plan": PermissionsParams(sandbox_mode="read-only"),
    "accept_edits": PermissionsParams(auto_apply=True),
    "auto": PermissionsParams(approval_policy="never", auto_apply=True),
}
_YOLO = PermissionsParams("danger-full-access", "never", True)


@Parameter(name="*")
@frozen(kw_only=True)
class SettingFlags:
    local: Annotated[bool, Parameter(help="Use the embedded model, which needs no key.")] = False
    trust: Annotated[bool, Parameter(help="Trust the project's own settings, this once.")] = False
    config: Annotated[
        tuple[str, ...], Parameter(alias="-c", metavar="KEY=VALUE", help="Override a setting. Repeat it for more.")
    ] = ()

    @property
    def overrides(self) -> dict[str, Any]:
        overrides = reduce(merged, map(_checked, self.config), dict[str, Any]())
        return overrides | ({"model_provider": LOCAL} if self.local else {}) | ({"trusted": True} if self.trust else {})


@Parameter(name="*")
@frozen(kw_only=True)
class WorkFlags(SettingFlags):
    permission_mode: Annotated[
        Literal["plan", "accept_edits", "auto"] | None,
        Parameter(
            metavar="MODE",
            help="plan only reads; accept_edits applies what passes its check; auto does that and asks nothing.",
            show_choices=False,
        ),
    ] = None
    yolo: Annotated[bool, Parameter(help="As the mode auto, and commands get the network and the whole disk.")] = False
    yes: Annotated[bool, Parameter(alias="-y", help="Approve this scope, for the agent and its children.")] = False
    apply: Annotated[bool, Parameter(help="Write the proposal to disk if it is complete and passes its check.")] = False
    timeout: Annotated[
        float | None,
        Parameter(metavar="SECONDS", help="Stop then, and propose the work so far.", validator=validators.Number(gt=0)),
    ] = None
    json: Annotated[bool, Parameter(help="Print one event a line, and the final agent last.")] = False

    @property
    def permissions(self) -> PermissionsParams:
        if self.yolo and self.permission_mode not in (None, "auto"):
            raise BadParams("invalidParams", f"--yolo contradicts --permission-mode {self.permission_mode}.")
        chosen = _YOLO if self.yolo else _MODES[self.permission_mode]
        return evolve(chosen, auto_apply=True) if self.apply else chosen


NO_SETTING_FLAGS, NO_WORK_FLAGS = SettingFlags(), WorkFlags()


def _checked(assignment: str) -> dict[str, Any]:
    if fault := check_override(table := _parsed(assignment)):
        raise BadParams("invalidSettings", f"--config {fault}")
    return table


def _parsed(assignment: str) -> dict[str, Any]:
    """As in Codex, a value that is not TOML is a string."""
    key, equals, value = assignment.partition("=")
    for spelling in (value, f"'''{value}'''") if equals else ():
        try:
            return tomli.loads(f"{key} = {spelling}")
        except (ValueError, RecursionError):
            continue
    raise BadParams("invalidParams", f"--config takes KEY=VALUE, such as agents.max_depth=2, not {assignment!r:.100}.")
