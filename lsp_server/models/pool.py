"""Owns the connections and the embedded model, and opens the models that agents use."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Self

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.config.settings import ModelEntry, Provider, Settings
from lsp_server.models import known_models, probes
from lsp_server.models.api_formats.exchange import Target
from lsp_server.models.catalog import ModelCatalog, ModelChoice
from lsp_server.models.costs import FREE, Pricing
from lsp_server.models.faults import MissingKey
from lsp_server.models.known_models import Listing
from lsp_server.models.memo import Memo
from lsp_server.models.messages import Host, Model, ModelError
from lsp_server.models.probes import OLLAMA_DEFAULT_WINDOW, ModelCapabilities
from lsp_server.models.providers import (
    LOCAL,
    OLLAMA_PORT,
    assumed_window,
    find_provider,
    is_embedded,
    is_self_hosted,
    vendor_by_name,
    vendor_of,
)
from lsp_server.models.served_model import ServedModel
from lsp_server.roles.role import Role

if TYPE_CHECKING:
    from lsp_server.models.connection import ProviderConnection
    from lsp_server.models.embedded.service import EmbeddedModel

_PROBE_LIFETIME = 60  # seconds; people restart their servers with other models
_EMBEDDED_IDLE_MS = 3_600_000  # on a slow CPU, a long prompt and the queue before it pass in silence
_EMBEDDED_DOWN = "The embedded model's process ended. If memory is short, set `local_model` to a smaller model."


class ModelPool:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._connections: Memo[ProviderConnection] = Memo()
        self._capabilities: Memo[ModelCapabilities | None] = Memo(_PROBE_LIFETIME)
        self._names: Memo[list[str]] = Memo(_PROBE_LIFETIME)
        self._listings: Memo[Listing] = Memo()
        self._embedded: EmbeddedModel | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        with anyio.CancelScope(shield=True):
            if self._embedded:
                await self._embedded.aclose()
            for connection in self._connections.values():
                await connection.aclose()

    async def discover(
        self,
        settings: Settings,
        role: Role | None = None,
        requested: str | None = None,
        parent: ModelChoice | None = None,
    ) -> Settings:
        """Adds what only a server can tell: a model if none is set, and who has one that is only named."""
        if parent is None:
            settings = await self._with_current_model(settings)
        catalog = ModelCatalog(settings, self._environ)
        current, wanted = parent or catalog.current(), role.model if role and role.model != "inherit" else None
        found: dict[str, str] = {}
        if role and (provider_id := role.model_provider):
            is_there = current and current.provider == provider_id
            if not (wanted or requested or is_there or catalog.default_on(provider_id)):
                found = dict.fromkeys((await self._model_names(provider_id, settings))[:1], provider_id)
        elif current and not catalog.embedded_only:
            for name in filter(None, [requested, wanted]):
                if name in settings.models or catalog.served(name, current):
                    continue
                may_be_local = not vendor_by_name(name) and (name == wanted or not settings.model_provider)
                if may_be_local and catalog.vendor(current.provider) and await self._has("ollama", name, settings):
                    found[name] = "ollama"
                elif name == wanted and await self._has(current.provider, name, settings):
                    found[name] = current.provider
        entries = {name: ModelEntry(provider_id) for name, provider_id in found.items()}
        return evolve(settings, models=settings.models | entries) if entries else settings

    async def _with_current_model(self, settings: Settings) -> Settings:
        catalog = ModelCatalog(settings, self._environ)
        current = catalog.users_own or catalog.current()
        if current is None:
            provider_id = settings.model_provider or "ollama"
            names = await self._model_names(provider_id, settings)
            return evolve(settings, model=names[0], model_provider=provider_id) if names else settings
        is_named = settings.model_provider or settings.models.get(current.id, ModelEntry()).provider
        is_guess = current.provider == "openai" and not (is_named or catalog.has_address("openai"))
        if is_guess and not vendor_by_name(current.name) and await self._has("ollama", current.name, settings):
            return evolve(settings, model_provider="ollama")
        return settings

    async def warm(self, settings: Settings) -> None:
        """Does the slow imports ahead of the first request. It sends nothing."""
        current = ModelCatalog(settings, self._environ).current()
        if current and (provider := find_provider(current.provider, settings, self._environ)):
            with suppress(ModelError):  # the first agent reports it
                await self._connect(current.provider, provider)
                await self._listing(provider, current.name)

    async def open(self, choice: ModelChoice, settings: Settings, host: Host, *, varies: bool = False) -> Model:
        """Raises ModelError. `varies` is for one of several attempts, which greedy decoding would make all alike."""
        catalog, entry = ModelCatalog(settings, self._environ), settings.models.get(choice.id, ModelEntry())
        if settings.model_context_window and (current := catalog.current()) and current.id == choice.id:
            entry = evolve(entry, context_window=entry.context_window or settings.model_context_window)
        target = Target(choice.name, f"{choice.provider}/{choice.name}", max_tokens=entry.max_tokens)
        if is_embedded(choice.provider, settings):
            return await self._open_embedded(evolve(target, temperature=0.7 if varies else 0), entry, settings, host)
        if not (provider := find_provider(choice.provider, settings, self._environ)):
            raise ModelError(f"The provider {choice.provider!r} is not defined. Add it under model_providers.")
        try:
            connection = await self._connect(choice.provider, provider)
        except MissingKey as error:
            raise ModelError(f"{error} {catalog.offer_of_other_key(choice.provider) or ''}".rstrip()) from None
        listing = await self._listing(provider, choice.name)
        found = await self._probe(choice, entry, listing, connection, host)
        sees = (entry.images, found.sees_images, known_models.sees_images(choice.name))
        target = evolve(
            target,
            origin=f"{provider.wire_api}/{target.origin}",
            vendor=vendor_of(choice.provider, provider),
            sees_images=next(known for known in sees if known is not None),
            marks_cache=provider.wire_api != "anthropic" and known_models.is_claude(choice.name),
            signs_calls=known_models.needs_signatures(choice.name),
        )
        # Any other server on this machine may be a gateway to one that sends a bill.
        is_free = is_self_hosted(provider) and (found.runs_weights or choice.provider == "lmstudio")
        return ServedModel(
            connection,
            target,
            _window(entry, found) or listing.context_window or assumed_window(choice.name),
            entry.tool_calls or found.tool_calls or "native",
            Pricing(entry.price or (FREE if is_free else None), listing.tariff),
            cuts_silently=found.is_ollama,
        )

    async def _open_embedded(self, target: Target, entry: ModelEntry, settings: Settings, host: Host) -> Model:
        async def restart() -> "ProviderConnection":
            return (await self._start_embedded(settings, host))[0]

        connection, found = await self._start_embedded(settings, host)
        window, tool_calls = _window(entry, found), entry.tool_calls or found.tool_calls or "native"
        return ServedModel(connection, target, window, tool_calls, Pricing(entry.price or FREE), restart=restart)

    async def _start_embedded(self, settings: Settings, host: Host) -> tuple["ProviderConnection", ModelCapabilities]:
        if self._embedded is None:
            service = await to_thread.run_sync(import_module, "lsp_server.models.embedded.service")
            self._embedded = self._embedded or service.EmbeddedModel(self._environ)
        endpoint = await self._embedded.start(settings.local_model, host)
        provider = Provider(
            endpoint.base_url, "chat", api_key=endpoint.api_key, stream_idle_timeout_ms=_EMBEDDED_IDLE_MS
        )
        connection = await self._connect(LOCAL, provider, _EMBEDDED_DOWN)
        return connection, ModelCapabilities(endpoint.context_window, endpoint.tool_calls)

    async def _listing(self, provider: Provider, name: str) -> Listing:
        if not known_models.may_be_listed(provider, name):
            return Listing()
        look_up = partial(to_thread.run_sync, known_models.listing_of, provider, name, abandon_on_cancel=True)
        return await self._listings.get((provider.base_url, name), look_up)

    async def _probe(
        self, choice: ModelChoice, entry: ModelEntry, listing: Listing, connection: "ProviderConnection", host: Host
    ) -> ModelCapabilities:
        provider, unanswered = connection.provider, ModelCapabilities()
        probe: Callable[[ProviderConnection, str, Host], Awaitable[ModelCapabilities | None]]
        if _is_ollama(choice.provider, connection):
            probe, unanswered = probes.ollama_capabilities, ModelCapabilities(OLLAMA_DEFAULT_WINDOW, is_ollama=True)
        elif is_self_hosted(provider) and not (entry.context_window and entry.tool_calls):
            probe = probes.server_capabilities
        elif not (entry.context_window or listing.tariff or vendor_of(choice.provider, provider)):
            probe = probes.listed_capabilities  # the library does not know the host, which may be a rented vLLM
        else:
            return unanswered
        found = await self._capabilities.get((connection, choice.name), partial(probe, connection, choice.name, host))
        return found or unanswered

    async def lists_nothing(self, provider_id: str, settings: Settings) -> bool:
        """Whether only a request can tell which models it has. A vendor's are known by their names."""
        if is_embedded(provider_id, settings) or ModelCatalog(settings, self._environ).vendor(provider_id):
            return False
        return not await self._model_names(provider_id, settings)

    async def _has(self, provider_id: str, name: str, settings: Settings) -> bool:
        return any(probes.is_named(listed, name) for listed in await self._model_names(provider_id, settings))

    async def _model_names(self, provider_id: str, settings: Settings) -> list[str]:
        provider = find_provider(provider_id, settings, self._environ)
        if provider is None or vendor_of(provider_id, provider):
            return []
        try:
            connection = await self._connect(provider_id, provider)
        except ModelError:
            return []
        list_names = probes.ollama_models if _is_ollama(provider_id, connection) else probes.listed_models
        return await self._names.get(connection, partial(list_names, connection))

    async def _connect(
        self, provider_id: str, provider: Provider, down_hint: str | None = None
    ) -> "ProviderConnection":
        def create() -> "ProviderConnection":
            from lsp_server.models.connection import ProviderConnection

            return ProviderConnection(provider_id, provider, self._environ, down_hint)

        key = (provider_id, repr(provider), provider.api_key, *provider.http_headers.items())
        return await self._connections.get(key, partial(to_thread.run_sync, create, abandon_on_cancel=True))


def _window(entry: ModelEntry, found: ModelCapabilities) -> int:
    """Zero if neither tells. A setting cannot give a model more room than its server has."""
    return min(filter(None, [entry.context_window, found.context_window]), default=0)


def _is_ollama(provider_id: str, connection: "ProviderConnection") -> bool:
    return (provider_id == "ollama" and connection.url.host != "ollama.com") or connection.url.port == OLLAMA_PORT
