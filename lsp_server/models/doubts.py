"""Refuses a model where there is a sign that the user meant another provider."""

from collections.abc import Iterable, Iterator

from lsp_server.config.naming import Doubt
from lsp_server.config.settings import VENDORS
from lsp_server.config.spelling import near_word
from lsp_server.models.catalog import ModelCatalog, ModelChoice
from lsp_server.models.providers import (
    LOCAL,
    find_provider,
    is_embedded,
    is_local_servers_name,
    is_vendors_host,
    vendor_by_name,
)
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.visible import one_line
from lsp_server.roles.role import Role

_ADDRESS_VARIABLES = ("BASE_URL", "API_BASE", "API_BASE_URL", "API_URL", "API_HOST", "ENDPOINT", "URL", "HOST")


def check_choice(
    catalog: ModelCatalog, choice: ModelChoice, role: Role, requested: str | None, parent: ModelChoice | None
) -> None:
    settings = catalog.settings
    if parent and parent.provider == choice.provider:  # the thread is there already
        doubts = list(role.doubts)
    else:
        doubts = [*settings.naming.doubts, *role.doubts, *_in_environment(catalog, choice)]
    is_roles = role.model_provider == choice.provider
    if is_roles and catalog.is_own(choice.provider):
        doubts = [doubt for doubt in doubts if doubt.about == "address" or doubt in role.doubts]
    names = settings.naming.users_model or settings.model, requested, role.model
    entries = (settings.models.get(name or "") for name in names)
    if is_roles or settings.model_provider or any(entry and entry.provider == choice.provider for entry in entries):
        doubts = [doubt for doubt in doubts if doubt.about not in ("guess", "key") or doubt in role.doubts]
    elif not (parent and parent.provider == choice.provider):
        doubts += _in_name(catalog, choice)
    check_doubts(catalog, doubts, choice)


def check_doubts(catalog: ModelCatalog, doubts: Iterable[Doubt], choice: ModelChoice | None) -> None:
    """Without a choice, a doubt is the likely reason why there is none."""
    for doubt in doubts:
        if choice is None or _rules_out(catalog, doubt, choice):
            cause = f"{one_line(doubt.source, 300)}: {one_line(doubt.message, 500)}".rstrip(".?")
            held = f"Nothing was sent to {choice.provider}, since" if choice else "Nothing was sent, since"
            raise InvalidState("providerUnclear", f"{held} it is not clear which provider you meant. {cause}.")


def _rules_out(catalog: ModelCatalog, doubt: Doubt, choice: ModelChoice) -> bool:
    provider = choice.provider
    if is_embedded(provider, catalog.settings) and (catalog.embedded_only or doubt.about != "address"):
        return False
    if provider == doubt.provider or ((doubt.spares_own or doubt.about == "guess") and catalog.is_own(provider)):
        return False
    match doubt.about:
        case "address":
            return doubt.subject in (None, provider) and provider not in doubt.settled
        case "model":
            return doubt.subject in (choice.id, catalog.settings.model)
        case "key":
            entry = catalog.settings.models.get(choice.id)
            return provider in VENDORS and not catalog.has_address(provider) and not (entry and entry.provider)
    if doubt.model is None:
        return True
    if listed := catalog.listed(doubt.model):
        return listed.provider != provider
    is_harmless = doubt.model == "inherit" or vendor_by_name(doubt.model.partition("[")[0].lower())
    return not is_harmless and (doubt.model == LOCAL or bool(catalog.vendor(provider)))


def _in_environment(catalog: ModelCatalog, choice: ModelChoice) -> Iterator[Doubt]:
    """An address that was set for a vendor, while code would go to a vendor's own host."""
    settings, environ, vendor = catalog.settings, catalog.environ, choice.provider
    if vendor not in VENDORS or catalog.has_address(vendor) or environ.get(f"{vendor.upper()}_BASE_URL"):
        return
    spellings = [f"{vendor}_{ending}" for ending in _ADDRESS_VARIABLES]
    for name, value in environ.items():
        if (
            ("://" in value or "URL" in name.upper())
            and value
            and f"api.{vendor}.com" not in value
            and near_word(name, spellings)
        ):
            yield Doubt("environment", f"{name} is not read; use {vendor.upper()}_BASE_URL", "address")
    for other in VENDORS:
        provider = find_provider(other, settings, environ)
        if not settings.model and provider and not is_vendors_host(provider):
            yield Doubt("environment", f"{other.upper()}_BASE_URL is set; choose with model_provider", "key")


def _in_name(catalog: ModelCatalog, choice: ModelChoice) -> Iterator[Doubt]:
    """With no provider named, a model that is not a vendor's is no reason to send code to one."""
    provider = find_provider(choice.provider, catalog.settings, catalog.environ)
    for named in filter(None, [choice, catalog.users_own]):
        # An address in OPENAI_BASE_URL may well serve open weights, but not under Ollama's names.
        is_elsewhere = provider and (is_vendors_host(provider) or is_local_servers_name(named.name))
        if is_elsewhere and not vendor_by_name(named.name):
            why = f"{named.name!r} is not known as a model of {choice.provider}, and Ollama does not offer it"
            yield Doubt("model", f"{why}; set model_provider", "key")
