"""Lays a layer over the settings so that the provider which the highest layer names is the one in use."""

from collections.abc import Sequence

from attrs import evolve

from lsp_server.config.layer import Layer
from lsp_server.config.naming import Doubt
from lsp_server.config.overlay import overlay
from lsp_server.config.settings import Settings
from lsp_server.config.toml import Table


def lay(below: Settings, layer: Layer) -> Settings:
    values, naming = layer.values, below.naming
    settings = overlay(below, values) if values else below
    set_aside = naming.set_aside - set(values.get("models", ()))
    if provider := values.get("model_provider"):
        elsewhere = {key for key, entry in settings.models.items() if entry.provider not in (None, provider)}
        set_aside = frozenset(elsewhere if layer.overrules_own_models else elsewhere - set(values.get("models", ())))
        if settings.model in set_aside and ("model" not in values or layer.overrules_own_models):
            settings = evolve(settings, model=None)
    elif not layer.in_project:
        set_aside -= {values.get("model")}
    has_default = "default_subagent_model" in values.get("agents", ())
    if layer.in_project:
        if "model" in values and not naming.is_projects_model:
            naming = evolve(naming, is_projects_model=True, users_model=below.model)
        if has_default and not naming.is_projects_default:
            naming = evolve(naming, is_projects_default=True, users_default=below.agents.default_subagent_model)
        doubts = naming.doubts
    else:
        naming = evolve(naming, is_projects_model=False, users_model=None) if "model" in values else naming
        naming = evolve(naming, is_projects_default=False, users_default=None) if has_default else naming
        doubts = tuple(filter(None, (_left_of(doubt, values, settings) for doubt in below.naming.doubts)))
    return evolve(settings, naming=evolve(naming, doubts=(*doubts, *layer.doubts), set_aside=set_aside))


def unchosen_providers(layers: Sequence[Layer], settings: Settings) -> list[Doubt]:
    """Someone who gave us a provider and then chose none hardly meant whichever key lies in the environment."""
    used = {entry.provider for entry in settings.models.values()}
    doubts = []
    for layer in layers:
        profiles = layer.raw.get("profiles")
        tables = [each for each in profiles.values() if isinstance(each, dict)] if isinstance(profiles, dict) else []
        for name, entry in layer.values.get("model_providers", {}).items():
            if "base_url" in entry and name not in used and all(each.get("model_provider") != name for each in tables):
                message = f"the provider {name!r:.60} has an address, but no model_provider says whether to use it"
                doubts.append(Doubt(layer.source, message, "key"))
    return doubts


def _left_of(doubt: Doubt, values: Table, settings: Settings) -> Doubt | None:
    """None if these values, of a higher layer, settle it."""
    if doubt.about == "address":
        addressed = {name for name, entry in values.get("model_providers", {}).items() if "base_url" in entry}
        return evolve(doubt, settled=doubt.settled | addressed)
    if doubt.about == "model":
        return None if "provider" in values.get("models", {}).get(doubt.subject, ()) else doubt
    entry = settings.models.get(values.get("model", ""))
    is_named = "model_provider" in values or (entry and entry.provider)
    return None if is_named or (doubt.about == "default" and "model" in values) else doubt
