"""Decides what a project's file may set: some keys never, others only as far as the project is trusted."""

from copy import deepcopy

from attrs import evolve, frozen

from lsp_server.config.faults import Fault, Key
from lsp_server.config.layer import Layer
from lsp_server.config.naming import About, Doubt
from lsp_server.config.overlay import within_tools
from lsp_server.config.settings import ON_THIS_MACHINE, VENDORS, Settings
from lsp_server.config.toml import Table
from lsp_server.config.trust import Trust
from lsp_server.config.trust_requests import TrustRequest, exclusions, narrowing, wishes_in

_NEVER = ("model_providers", "model_provider", "models", "trusted", "projects", "openai_base_url")
_NOT_FOR_PROJECTS = "a project's files cannot set this; move it to your personal config"


@frozen
class Admitted:
    values: Table
    faults: tuple[Fault, ...]
    trust_requests: tuple[TrustRequest, ...]  # all that needs trust, whether it has it or not
    doubts: tuple[Doubt, ...]


def admit(layer: Layer, below: Settings, trust: Trust) -> Admitted:
    """The part of a project's layer that takes effect over `below`."""
    stays_here = layer.values.get("model_provider") in ON_THIS_MACHINE and below.model_provider in (None, *VENDORS)
    never = [name for name in _NEVER if not (stays_here and name == "model_provider")]
    faults = [Fault((name,), f"ignored: {_NOT_FOR_PROJECTS}", "warning") for name in never if name in layer.raw]
    values = deepcopy({name: value for name, value in layer.values.items() if name not in never})
    trust_requests = tuple(wishes_in(layer.source, values, below))
    withheld = dict.fromkeys(request.key for request in trust_requests if not trust.allows(request))
    for key in withheld:
        _withhold(values, key)
        why = "ignored until the project is trusted" + (" with this" if trust.answer else "")
        faults.append(Fault(("allow",) if key == ("rules",) else key, f"{why} (subagent-lsp trust)", "warning"))
    if ("verify",) in withheld and trust.answer and layer.values["verify"]:
        values["is_verify_withheld"] = True  # or changing the check would let work land with none
    for agent in values.get("subagent", {}).get("external", []):
        agent["from_project"] = True
    if servers := values.get("mcp_servers"):
        marks = {"from_project": True} | ({"expands_variables": True} if layer.is_foreign else {})
        entries = {name: entry if entry == narrowing(entry) else entry | marks for name, entry in servers.items()}
        del values["mcp_servers"]
        if kept := {name: within_tools(entry, below.mcp_servers.get(name)) for name, entry in entries.items() if entry}:
            values["mcp_servers"] = kept
    doubts = [*layer.doubts, *_ignored_choices(layer, values)]
    return Admitted(values, tuple(faults), trust_requests, tuple(evolve(doubt, spares_own=True) for doubt in doubts))


def _withhold(values: Table, key: Key) -> None:
    match key:
        case ("mcp_servers", name):
            values["mcp_servers"][name] = narrowing(values["mcp_servers"][name])
        case ("subagent", _, name):
            values["subagent"]["external"] = [each for each in values["subagent"]["external"] if each["name"] != name]
        case ("rules",):
            values["rules"] = [rule for rule in values["rules"] if rule.decision != "allow"]
        case ("shell_environment_policy",):
            values["shell_environment_policy"] = exclusions(values["shell_environment_policy"])
        case (str(section), name):
            del values[section][name]
        case _:
            del values[str(key[0])]


def _ignored_choices(layer: Layer, admitted: Table) -> list[Doubt]:
    """A project cannot choose where code goes, but nor may it go to a provider that the project meant to avoid."""
    values, doubts = layer.values, []

    def doubt(key: str, wanted: str | None = None) -> Doubt:
        about: About = "guess" if wanted in VENDORS else "choice"
        return Doubt(layer.source, f"{key}: {_NOT_FOR_PROJECTS}", about, provider=wanted)

    if provider := values.get("model_provider"):
        doubts.append(doubt("model_provider", provider))
    addressed = (name for name, entry in values.get("model_providers", {}).items() if "base_url" in entry)
    doubts += [doubt(f"the address of {name}") for name in addressed if name in VENDORS]
    models = values.get("models", {})
    if provider := models.get(values.get("model") or next(iter(models), None), {}).get("provider"):
        doubts.append(doubt("models", provider))
    if "local_model" in values and "local_model" not in admitted:
        doubts.append(Doubt(layer.source, "local_model: needs trust (subagent-lsp trust)", "guess"))
    return doubts
