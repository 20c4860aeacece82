"""Chooses an agent's model and effort: the role, the request, the defaults, the difficulty's rank, the parent."""

from collections.abc import Mapping

from attrs import evolve

from lsp_server.config.settings import BUILT_IN_PROVIDERS, Settings
from lsp_server.models.catalog import ModelCatalog, ModelChoice
from lsp_server.models.doubts import check_choice, check_doubts
from lsp_server.models.providers import is_local_name
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.types import Difficulty
from lsp_server.roles.role import Role

__all__ = ["ModelChoice", "choose_model", "unknown_provider"]

_NOT_FOR_PROJECTS = "a project's files cannot take code away from your provider"


def choose_model(
    settings: Settings,
    environ: Mapping[str, str],
    *,
    role: Role,
    model: str | None,
    effort: str | None,
    difficulty: Difficulty | None,
    parent: ModelChoice | None,
    confined: bool = False,
) -> tuple[ModelChoice, list[str]]:
    """The choice, and notices for the user. Each step overrides the one before.

    With `confined`, only a provider that the role names leads away from the parent's.
    """
    catalog, notices = ModelCatalog(settings, environ, parent.provider if parent and confined else None), []
    choice = parent or catalog.current()
    if parent is None and catalog.overrules_project:
        notices.append(f"The project's model {settings.model!r} is not used: {_NOT_FOR_PROJECTS}.")
    if ranked := catalog.ranked(difficulty or role.difficulty, choice):
        choice = evolve(ranked, effort=ranked.effort or choice.effort) if choice and ranked.id != choice.id else ranked

    default = settings.agents.default_subagent_model
    if model is not None:
        choice = _requested(catalog, model, choice, by_user=parent is None)
    else:
        if default and _default_leads_away(catalog, default, choice):
            notices.append(f"The project's default subagent model {default!r} is not used: {_NOT_FOR_PROJECTS}.")
            default = settings.naming.users_default
        if default and catalog.embedded_only:
            notices.append(f"The embedded model is used in place of the default subagent model {default!r}.")
        elif default and catalog.is_withheld(default):
            notices.append(f"The default subagent model {default!r} is on another provider, so it is not used.")
        elif default:
            choice = catalog.requested(default, choice)
        effort = effort or settings.agents.default_subagent_reasoning_effort
    effort = role.effort or effort or (choice.effort if choice else None)

    if role.model_provider or role.model not in (None, "inherit"):
        if served := catalog.for_role(evolve(role, model=role.model or model), choice):
            choice = served
        else:
            notices.append(_in_place_of_the_roles(catalog, role, choice))
    if choice is None:
        check_doubts(catalog, (*settings.naming.doubts, *role.doubts), None)
        raise InvalidState("noModel", catalog.why_none())
    check_choice(catalog, choice, role, model, parent)
    if not catalog.defines(choice.provider):
        raise unknown_provider(settings, f"The model {choice.id!r} is on", choice.provider)
    return evolve(choice, effort=effort or choice.effort), notices


def _default_leads_away(catalog: ModelCatalog, default: str, inherited: ModelChoice | None) -> bool:
    naming = catalog.settings.naming
    if not naming.is_projects_default or not (wanted := catalog.served(default, inherited) or inherited):
        return False
    users = catalog.served(naming.users_default, inherited) if naming.users_default else None
    return catalog.leads_away(users or inherited, wanted.provider)


def _requested(catalog: ModelCatalog, model: str, inherited: ModelChoice | None, *, by_user: bool) -> ModelChoice:
    settings = catalog.settings
    if not catalog.is_withheld(model) or (inherited and model == inherited.id):
        return catalog.requested(model, inherited)
    if not by_user:
        raise BadParams("unknownModel", f"The model {model!r} is on another provider than yours. Leave `model` out.")
    whole = evolve(settings, naming=evolve(settings.naming, set_aside=frozenset()))
    return ModelCatalog(whole, catalog.environ).requested(model, inherited)


def _in_place_of_the_roles(catalog: ModelCatalog, role: Role, choice: ModelChoice | None) -> str:
    """The notice. Raises RequestError if another model would take code to a provider that the role avoids."""
    wanted = " on ".join(repr(part) for part in (role.model, role.model_provider) if part)
    asks, provider = f"The role {role.name} asks for {wanted}", role.model_provider
    if provider and not catalog.embedded_only and not catalog.defines(provider):
        raise unknown_provider(catalog.settings, f"The role {role.name} ({role.source}) names", provider)
    if choice is None:
        return ""
    is_private = provider or is_local_name(role.model or "") or catalog.is_withheld(role.model or "")
    is_hosted = not catalog.is_own(choice.provider)
    if is_private and is_hosted and (catalog.vendor(choice.provider) or provider):
        advice = f"Set up that provider or start its server, or change {role.source}."
        raise InvalidState(
            "providerUnclear", f"{asks}, which is not at hand. Nothing was sent to {choice.provider}. {advice}"
        )
    if not provider and not catalog.embedded_only and catalog.served(role.model or "", choice):
        return f"{asks}, but {_NOT_FOR_PROJECTS}. {choice.id} is used instead."
    return f"{asks}, which no configured provider serves. {choice.id} is used instead."


def unknown_provider(settings: Settings, who: str, provider: str) -> BadParams:
    known = ", ".join(dict.fromkeys([*settings.model_providers, *BUILT_IN_PROVIDERS]))
    advice = f"Set model_providers.{provider}.base_url, or choose one of: {known}."
    return BadParams("unknownProvider", f"{who} the provider {provider!r}, which has no address. {advice}")
