"""Chooses an agent's model and effort: the role, the request, the defaults, the difficulty's rank, the parent."""

from collections.abc import Mapping

from attrs import evolve, frozen

from lsp_server.config.settings import Settings
from lsp_server.models.providers import (
    BUILT_IN,
    CLAUDE_ALIASES,
    DEFAULT_MODELS,
    LOCAL,
    find_provider,
    is_embedded,
    vendor_by_name,
    vendor_of,
)
from lsp_server.protocol.errors import BadParams, WrongMoment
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


def choose_model(
    settings: Settings,
    environ: Mapping[str, str],
    *,
    role: Role,
    model: str | None,
    effort: str | None,
    difficulty: Difficulty | None,
    parent: ModelChoice | None,
) -> tuple[ModelChoice, list[str]]:
    """The choice, and notices for the user. Each step overrides the one before."""
    catalogue, notices = Catalogue(settings, environ), []
    choice = parent or catalogue.current()
    if ranked := catalogue.ranked(difficulty or role.difficulty, choice):
        choice = evolve(ranked, effort=ranked.effort or choice.effort) if choice and ranked.id != choice.id else ranked

    default = settings.agents.default_subagent_model
    if model is not None:
        choice = catalogue.requested(model, choice)
    else:
        if default and catalogue.embedded_only:
            notices.append(f"The embedded model is used in place of the default subagent model {default!r}.")
        elif default:
            choice = catalogue.requested(default, choice)
        effort = effort or settings.agents.default_subagent_reasoning_effort
    effort = role.effort or effort or (choice.effort if choice else None)

    if role.model_provider or role.model not in (None, "inherit"):
        if served := catalogue.for_role(role, choice):
            choice = served
        elif choice:
            wanted = " on ".join(repr(part) for part in (role.model, role.model_provider) if part)
            notices.append(
                f"The role {role.name} asks for {wanted}, which no configured provider serves. "
                f"{choice.id} is used instead."
            )
    if choice is None:
        raise WrongMoment("noModel", catalogue.why_none())
    if not catalogue.defines(choice.provider):
        known = ", ".join(dict.fromkeys([*settings.model_providers, *BUILT_IN]))
        raise BadParams(
            "unknownProvider",
            f"The model {choice.id!r} is on the provider {choice.provider!r}, which has no address. "
            f"Set model_providers.{choice.provider}.base_url, or choose one of: {known}.",
        )
    return evolve(choice, effort=effort or choice.effort), notices


class Catalogue:
    """The models that the settings offer, each at its default effort."""

    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self._settings, self._environ = settings, environ
        # Someone who asks for the embedded model expects that no rank or role sends their code elsewhere.
        self.embedded_only = is_embedded(settings.model_provider, settings)

    def current(self) -> ModelChoice | None:
        settings = self._settings
        if self.embedded_only:
            choice: ModelChoice | None = self._on(LOCAL, LOCAL)
        elif settings.model:
            choice = self._listed(settings.model) or self._on(self._provider_for(settings.model), settings.model)
        elif settings.local_model and not settings.model_provider:
            choice = self._on(LOCAL, LOCAL)
        elif settings.model_provider:
            choice = self._default_on(settings.model_provider)
        elif settings.models:
            choice = self._entry(next(iter(settings.models)))
        else:
            choice = next((self._default_on(vendor) for vendor in DEFAULT_MODELS if self.has_key(vendor)), None)
        return choice and evolve(choice, effort=settings.model_reasoning_effort or choice.effort)

    def why_none(self) -> str:
        if provider := self._settings.model_provider:
            return f"The provider {provider!r} names no model. Set `model`, or start its server and load a model."
        return NO_MODEL

    def defines(self, provider_id: str) -> bool:
        return provider_id == LOCAL or find_provider(provider_id, self._settings, self._environ) is not None

    def ranked(self, difficulty: Difficulty | None, inherited: ModelChoice | None) -> ModelChoice | None:
        models = self._settings.models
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
        if name != LOCAL and is_embedded(provider, self._settings):
            raise BadParams("unknownModel", f"The model {name!r} is not in `models`, and the embedded model is in use.")
        return self._on(LOCAL if name == LOCAL else provider, name)

    def for_role(self, role: Role, inherited: ModelChoice | None) -> ModelChoice | None:
        name, provider = None if role.model == "inherit" else role.model, role.model_provider
        if self.embedded_only:
            return inherited if name in (None, LOCAL) and provider in (None, LOCAL) else None
        if provider is None:
            return self.served(name, inherited) if name else None
        if not (provider in self._providers(inherited) and self.defines(provider)):
            return None
        if name:
            listed = self._listed(name, provider)
            return evolve(listed, provider=provider) if listed else self._on(provider, name)
        if inherited and inherited.provider == provider:
            return inherited
        return self._default_on(provider) or (inherited and evolve(inherited, provider=provider))

    def served(self, name: str, inherited: ModelChoice | None) -> ModelChoice | None:
        """The model of that name, if there is reason to believe that a provider in use has it."""
        if listed := self._listed(name):
            return listed
        for known in (inherited, self.current()):
            if known and name in (known.id, known.name):
                return evolve(known, effort=None)
        if name == LOCAL and self._settings.local_model:
            return self._on(LOCAL, LOCAL)
        if name in CLAUDE_ALIASES:
            for known in (inherited, *map(self._entry, self._settings.models)):
                if known and "claude" in known.name and name in known.name:
                    return self._listed(known.id) or evolve(known, effort=None)
            name = CLAUDE_ALIASES[name]
        for provider in self._providers(inherited):
            if (vendor := self._vendor(provider)) and vendor == vendor_by_name(name):
                return self._on(provider, name)
        return None

    def _providers(self, inherited: ModelChoice | None) -> list[str]:
        """Those that the user chose or defined. A key that merely lies in the environment is no choice."""
        chosen = [known.provider for known in (inherited, self.current()) if known]
        listed = [entry.provider for entry in self._settings.models.values() if entry.provider]
        return [*chosen, *listed, *self._settings.model_providers]

    def _listed(self, name: str, provider: str | None = None) -> ModelChoice | None:
        models = self._settings.models
        if name in models:
            return self._entry(name)
        entries = (self._entry(key) for key, entry in models.items() if entry.model == name)
        other_case = (self._entry(key) for key in models if key.casefold() == name.casefold())
        return next((entry for entry in (*entries, *other_case) if provider in (None, entry.provider)), None)

    def _entry(self, key: str) -> ModelChoice:
        entry = self._settings.models[key]
        name = entry.model or key
        return ModelChoice(key, entry.provider or self._provider_for(name), name, entry.reasoning_effort)

    def _on(self, provider: str, name: str) -> ModelChoice:
        if is_embedded(provider, self._settings):
            return ModelChoice(LOCAL, LOCAL, LOCAL, None)
        is_claude = self._vendor(provider) == "anthropic"
        return ModelChoice(name, provider, CLAUDE_ALIASES.get(name, name) if is_claude else name, None)

    def _default_on(self, provider: str) -> ModelChoice | None:
        for entry in map(self._entry, self._settings.models):
            if entry.provider == provider:
                return entry
        vendor = self._vendor(provider)
        return self._on(provider, DEFAULT_MODELS[vendor]) if vendor else None

    def _provider_for(self, name: str) -> str:
        settings = self._settings
        if name == LOCAL and (is_embedded(LOCAL, settings) or not settings.model_provider):
            return LOCAL
        if settings.model_provider:
            return settings.model_provider
        vendor = vendor_by_name(name)
        if len(settings.model_providers) == 1 and not (vendor and self.has_key(vendor)):
            return next(iter(settings.model_providers))
        return vendor or "openai"

    def _vendor(self, provider_id: str) -> str | None:
        provider = find_provider(provider_id, self._settings, self._environ)
        return vendor_of(provider_id, provider) if provider else None

    def has_key(self, provider_id: str) -> bool:
        provider = find_provider(provider_id, self._settings, self._environ)
        return bool(provider and (provider.api_key or self._environ.get(provider.env_key or "", "").strip()))
