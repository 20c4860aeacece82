"""The models that the settings offer, and which provider serves a name."""

from collections.abc import Mapping
from functools import cached_property

from attrs import evolve, frozen

from lsp_server.config.naming import Naming
from lsp_server.config.settings import ON_THIS_MACHINE, VENDORS, ModelEntry, Provider, Settings
from lsp_server.models.providers import (
    CLAUDE_ALIASES,
    DEFAULT_MODELS,
    LOCAL,
    find_provider,
    is_embedded,
    is_self_hosted,
    vendor_by_name,
    vendor_of,
)
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.types import Difficulty
from lsp_server.roles.role import Role

NO_MODEL = (
    "No model is configured. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or start Ollama with a model pulled, "
    'or set `model` and `model_provider` in the settings. `model_provider = "local"` (`--local` on the command line) '
    "runs the embedded model, which needs no key."
)


@frozen
class ModelChoice:
    id: str  # as in the settings
    provider: str
    name: str  # as on the wire
    effort: str | None


class ModelCatalog:
    """The models that the settings offer, each at its default effort."""

    def __init__(self, settings: Settings, environ: Mapping[str, str], only: str | None = None) -> None:
        """With `only`, it offers that provider's models alone."""
        self.settings, self.environ, self._only = settings, environ, only
        # Someone who asks for the embedded model expects that no rank or role sends their code elsewhere.
        self.embedded_only = is_embedded(only, settings) or is_embedded(settings.model_provider, settings)

    @cached_property
    def models(self) -> dict[str, ModelEntry]:
        """Those that a rank, a role, a default or a parent may choose."""
        aside, only = self.settings.naming.set_aside, self._only
        listed = self.settings.models.items()
        return {key: entry for key, entry in listed if key not in aside and only in (None, self._entry(key).provider)}

    @cached_property
    def users_own(self) -> ModelChoice | None:
        """The model that the user named, where a project's files have replaced it."""
        naming = self.settings.naming
        if not (naming.is_projects_model and (naming.users_model or self.settings.models or self.settings.local_model)):
            return None
        return ModelCatalog(evolve(self.settings, model=naming.users_model, naming=Naming()), self.environ).current()

    @cached_property
    def overrules_project(self) -> bool:
        """Whether the project's `model` would take code away from where the user keeps it."""
        listed = self.users_own and self.listed(self.settings.model or "")
        return bool(listed and self.leads_away(self.users_own, listed.provider))

    def leads_away(self, users: ModelChoice | None, provider: str) -> bool:
        """From the user's own or private provider to another that is hosted. Only the user may choose that."""
        if users is None or provider == users.provider or provider in ON_THIS_MACHINE or self.is_own(provider):
            return False
        return self._is_private(users.provider)

    def _is_private(self, provider_id: str) -> bool:
        return self.is_own(provider_id) or not self.vendor(provider_id)

    def current(self) -> ModelChoice | None:
        settings = self.settings
        if self.embedded_only:
            choice: ModelChoice | None = self._on(LOCAL, LOCAL)
        elif self.overrules_project:
            choice = self.users_own
        elif settings.model:
            choice = self.listed(settings.model) or self._on(self._provider_for(settings.model), settings.model)
        elif settings.local_model and not settings.model_provider:
            choice = self._on(LOCAL, LOCAL)
        elif settings.model_provider:
            choice = self.default_on(settings.model_provider)
        elif self.models:
            choice = self._entry(next(iter(self.models)))
        else:
            choice = next(map(self.default_on, self._vendors_at_hand()), None)
        return choice and evolve(choice, effort=settings.model_reasoning_effort or choice.effort)

    def why_none(self) -> str:
        if provider := self.settings.model_provider:
            return f"The provider {provider!r} names no model. Set `model`, or start its server and load a model."
        return NO_MODEL

    def defines(self, provider_id: str) -> bool:
        return provider_id == LOCAL or find_provider(provider_id, self.settings, self.environ) is not None

    def is_own(self, provider_id: str) -> bool:
        """Whether it is on the user's machine or network."""
        provider = find_provider(provider_id, self.settings, self.environ)
        if provider is None:
            return provider_id == LOCAL
        return is_self_hosted(provider) and (self.has_address(provider_id) or not vendor_of(provider_id, provider))

    def has_address(self, provider_id: str) -> bool:
        """Whether the settings give it one."""
        return bool(self.settings.model_providers.get(provider_id, Provider()).base_url)

    def is_withheld(self, name: str) -> bool:
        return name in self.settings.models and name not in self.models

    def ranked(self, difficulty: Difficulty | None, inherited: ModelChoice | None) -> ModelChoice | None:
        models = self.models
        ranks = {key: entry.capable_model for key, entry in models.items() if entry.capable_model is not None}
        if difficulty is None or len(ranks) < 2 or self.embedded_only:
            return None
        wanted = min(ranks.values()) if difficulty == "simple" else max(ranks.values())
        if inherited and ranks.get(inherited.id) == wanted:
            return inherited
        return self._entry(next(key for key, rank in ranks.items() if rank == wanted))

    def requested(self, name: str, inherited: ModelChoice | None) -> ModelChoice:
        """What is asked for outright is taken at its word: an unknown name is one on the provider in use."""
        if not name.strip():
            raise BadParams("unknownModel", "`model` is empty. Leave it out to use the current model.")
        if served := self.served(name, inherited):
            return served
        provider = inherited.provider if inherited else self._provider_for(name)
        if name != LOCAL and is_embedded(provider, self.settings):
            raise BadParams("unknownModel", f"The model {name!r} is not in `models`, and the embedded model is in use.")
        return self._on(LOCAL if name == LOCAL else provider, name)

    def for_role(self, role: Role, inherited: ModelChoice | None) -> ModelChoice | None:
        name, provider = None if role.model == "inherit" else role.model, role.model_provider
        if self.embedded_only:
            return inherited if name in (None, LOCAL) and provider in (None, LOCAL) else None
        if provider is None:
            served = self.served(name, inherited) if name else None
            return None if served and role.in_project and self.leads_away(inherited, served.provider) else served
        if not self._may_choose(role, provider, inherited):
            return None
        whole = ModelCatalog(evolve(self.settings, naming=Naming()), self.environ)
        if name or is_embedded(provider, self.settings):
            listed = whole.listed(name, provider) if name else None
            return evolve(listed, provider=provider) if listed else self._on(provider, name or LOCAL)
        if inherited and inherited.provider == provider:
            return inherited
        return whole.default_on(provider) or (inherited and evolve(inherited, provider=provider))

    def _may_choose(self, role: Role, provider: str, inherited: ModelChoice | None) -> bool:
        if not self.defines(provider):
            return False
        if provider in ON_THIS_MACHINE or self.is_own(provider):
            return True
        if not role.in_project:
            return provider in self._providers(inherited) or self.has_address(provider) or self.has_key(provider)
        return provider in self._providers(inherited) and not self.leads_away(inherited, provider)

    def served(self, name: str, inherited: ModelChoice | None) -> ModelChoice | None:
        """The model of that name, if there is reason to believe that a provider in use has it."""
        if listed := self.listed(name):
            return listed
        for known in (inherited, self.current()):
            if known and name in (known.id, known.name) and self._only in (None, known.provider):
                return evolve(known, effort=None)
        if name == LOCAL and is_embedded(LOCAL, self.settings):
            return self._on(LOCAL, LOCAL)
        if name in CLAUDE_ALIASES:
            for known in (inherited, *map(self._entry, self.models)):
                if known and "claude" in known.name and name in known.name:
                    return self.listed(known.id) or evolve(known, effort=None)
            name = CLAUDE_ALIASES[name]
        if inherited and self._is_private(inherited.provider):
            providers = [inherited.provider]  # a name that only sounds like a vendor's leads away from no other
        else:
            providers = self._providers(inherited)
        for provider in providers:
            if (vendor := self.vendor(provider)) and vendor == vendor_by_name(name):
                return self._on(provider, name)
        return None

    def _providers(self, inherited: ModelChoice | None) -> list[str]:
        """Those that the user chose or defined. A key that merely lies in the environment is no choice."""
        if self._only:
            return [self._only]
        chosen = [known.provider for known in (inherited, self.current()) if known]
        listed = [entry.provider for entry in self.models.values() if entry.provider]
        return [*chosen, *listed, *self.settings.model_providers]

    def listed(self, name: str, provider: str | None = None) -> ModelChoice | None:
        models = self.models
        if name in models:
            return self._entry(name)
        entries = (self._entry(key) for key, entry in models.items() if entry.model == name)
        other_case = (self._entry(key) for key in models if key.casefold() == name.casefold())
        return next((entry for entry in (*entries, *other_case) if provider in (None, entry.provider)), None)

    def _entry(self, key: str) -> ModelChoice:
        entry = self.settings.models[key]
        name = entry.model or key
        return ModelChoice(key, entry.provider or self._provider_for(name), name, entry.reasoning_effort)

    def _on(self, provider: str, name: str) -> ModelChoice:
        if is_embedded(provider, self.settings):
            return ModelChoice(LOCAL, LOCAL, LOCAL, None)
        is_claude = self.vendor(provider) == "anthropic"
        return ModelChoice(name, provider, CLAUDE_ALIASES.get(name, name) if is_claude else name, None)

    def default_on(self, provider: str) -> ModelChoice | None:
        for entry in map(self._entry, self.models):
            if entry.provider == provider:
                return entry
        vendor = self.vendor(provider)
        return self._on(provider, DEFAULT_MODELS[vendor]) if vendor else None

    def _provider_for(self, name: str) -> str:
        settings = self.settings
        if name == LOCAL and (is_embedded(LOCAL, settings) or not settings.model_provider):
            return LOCAL
        if settings.model_provider:
            return settings.model_provider
        if self.users_own:
            return self.users_own.provider
        current = settings.models.get(settings.model or "")
        if current and current.provider:
            return current.provider
        vendor = vendor_by_name(name)
        if len(settings.model_providers) == 1 and not (vendor and self.has_key(vendor)):
            return next(iter(settings.model_providers))
        return vendor or "openai"

    def _vendors_at_hand(self) -> list[str]:
        """One that was given an address comes before one whose key merely lies in the environment."""
        usable = [vendor for vendor in VENDORS if self.has_key(vendor) or self.has_address(vendor)]
        redirected = {vendor for vendor in usable if self.environ.get(f"{vendor.upper()}_BASE_URL")}
        return sorted(
            usable, key=lambda each: (not self.has_address(each), not self.has_key(each), each not in redirected)
        )

    def vendor(self, provider_id: str) -> str | None:
        provider = find_provider(provider_id, self.settings, self.environ)
        return vendor_of(provider_id, provider) if provider else None

    def has_key(self, provider_id: str) -> bool:
        provider = find_provider(provider_id, self.settings, self.environ)
        return bool(
            provider and (provider.api_key or provider.auth or self.environ.get(provider.env_key or "", "").strip())
        )

    def offer_of_other_key(self, provider_id: str) -> str | None:
        """For a vendor whose key is missing. Taking the other one unasked would send code where nobody said."""
        others = (vendor for vendor in VENDORS if vendor != provider_id and self.has_key(vendor))
        if provider_id not in VENDORS or not (other := next(others, None)):
            return None
        return (
            f'A key for {other} is there, but nothing was sent to it. To use it, set model_provider = "{other}" '
            f'and model = "{DEFAULT_MODELS[other]}" in the settings of subagent-lsp, which come before Codex\'s.'
        )
