"""Owns the connections and the embedded model, and opens the models that agents use."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Self

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.config.settings import ModelEntry, Provider, Settings
from lsp_server.models import probes
from lsp_server.models.api_formats.exchange import Target
from lsp_server.models.catalog import ModelCatalog, ModelChoice
from lsp_server.models.memo import Memo
from lsp_server.models.messages import Host, Model, ModelError
from lsp_server.models.probes import OLLAMA_DEFAULT_WINDOW, ModelCapabilities
from lsp_server.models.providers import (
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


class ModelPool:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._connections: Memo[ProviderConnection] = Memo()
        self._capabilities: Memo[ModelCapabilities | None] = Memo(_PROBE_LIFETIME)
        self._names: Memo[list[str]] = Memo(_PROBE_LIFETIME)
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

    async def open(self, choice: ModelChoice, settings: Settings, host: Host) -> Model:
        """Raises ModelError."""
        entry = settings.models.get(choice.id, ModelEntry())
        target = Target(choice.name, f"{choice.provider}/{choice.name}", max_tokens=entry.max_tokens)
        if is_embedded(choice.provider, settings):
            provider, found = await self._start_embedded(settings, host)
            connection = await self._connect(choice.provider, provider)
            target = evolve(target, temperature=0)
        elif provider_or_none := find_provider(choice.provider, settings, self._environ):
            provider = provider_or_none
            connection = await self._connect(choice.provider, provider)
            found = await self._probe(choice, entry, connection, host)
            origin = f"{provider.wire_api}/{target.origin}"
            target = evolve(target, origin=origin, vendor=vendor_of(choice.provider, provider))
        else:
            raise ModelError(f"The provider {choice.provider!r} is not defined. Add it under model_providers.")
        # A setting cannot give a model more room than its server has.
        window = min(filter(None, [entry.context_window, found.context_window]), default=assumed_window(choice.name))
        return ServedModel(
            connection, target, window, entry.tool_calls or found.tool_calls or "native", found.is_ollama
        )

    async def _start_embedded(self, settings: Settings, host: Host) -> tuple[Provider, ModelCapabilities]:
        if self._embedded is None:
            service = await to_thread.run_sync(import_module, "lsp_server.models.embedded.service")
            self._embedded = self._embedded or service.EmbeddedModel(self._environ)
        endpoint = await self._embedded.start(settings.local_model, host)
        provider = Provider(
            endpoint.base_url, "chat", api_key=endpoint.api_key, stream_idle_timeout_ms=_EMBEDDED_IDLE_MS
        )
        return provider, ModelCapabilities(endpoint.context_window, endpoint.tool_calls)

    async def _probe(
        self, choice: ModelChoice, entry: ModelEntry, connection: "ProviderConnection", host: Host
    ) -> ModelCapabilities:
        if _is_ollama(choice.provider, connection):
            probe, unanswered = probes.ollama_capabilities, ModelCapabilities(OLLAMA_DEFAULT_WINDOW, is_ollama=True)
        elif is_self_hosted(connection.provider) and not (entry.context_window and entry.tool_calls):
            probe, unanswered = probes.server_capabilities, ModelCapabilities()
        else:
            return ModelCapabilities()
        found = await self._capabilities.get((connection, choice.name), partial(probe, connection, choice.name, host))
        return found or unanswered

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

    async def _connect(self, provider_id: str, provider: Provider) -> "ProviderConnection":
        def create() -> "ProviderConnection":
            from lsp_server.models.connection import ProviderConnection

            return ProviderConnection(provider_id, provider, self._environ)

        key = (provider_id, repr(provider), provider.api_key, *provider.http_headers.items())
        return await self._connections.get(key, partial(to_thread.run_sync, create, abandon_on_cancel=True))


def _is_ollama(provider_id: str, connection: "ProviderConnection") -> bool:
    return (provider_id == "ollama" and connection.url.host != "ollama.com") or connection.url.port == OLLAMA_PORT
