"""Chooses a new agent's provider, and keeps its thread there until the user moves it."""

from pathlib import Path

from attrs import evolve, frozen

from lsp_server.config.choice import lay
from lsp_server.config.layer import Layer
from lsp_server.config.loader import OVERRIDES_LABEL
from lsp_server.config.settings import ModelEntry, Settings
from lsp_server.models.addresses import EMBEDDED, Address, address_of, find_again
from lsp_server.models.catalog import ModelCatalog, ModelChoice
from lsp_server.models.providers import CLAUDE_ALIASES, LOCAL, find_provider
from lsp_server.models.routing import choose_model, unknown_provider
from lsp_server.protocol.errors import BadParams, InvalidState, RequestError
from lsp_server.roles.role import Role
from lsp_server.state.agent import AgentState
from lsp_server.state.tree import Launch
from lsp_server.store.records import RoleSnapshot, Route, TaskConfig


@frozen
class Routing:
    choice: ModelChoice
    settings: Settings  # they define its provider
    route: Route
    notices: tuple[str, ...] = ()
    stand_in: "Routing | None" = None  # on the same provider, for if that refuses the model


def route_of(agent: AgentState) -> Route | None:
    return agent.progress.route or agent.config.route


async def for_default(launch: Launch, folder: Path) -> Routing:
    """For a new agent of which nothing is asked. Raises RequestError."""
    catalog = launch.settings.catalogs[folder]
    role = catalog.find("default") or next(iter(catalog.roles.values()))
    return await for_task(launch, folder, role, TaskConfig(RoleSnapshot.of(role)), None)


async def for_task(launch: Launch, folder: Path, role: Role, config: TaskConfig, parent: AgentState | None) -> Routing:
    """As the settings are now. Raises RequestError."""
    settings = launch.settings.settings_for(folder, role, parent.settings if parent else None)
    if parent is None or parent.role.external:
        return await _choose(launch, settings, role, config, None)
    above = await for_thread(parent)
    provider_id, providers = above.choice.provider, dict(settings.model_providers)
    if provider_id not in role.layer.get("model_providers", ()):
        providers.pop(provider_id, None)
        providers |= {key: value for key, value in above.settings.model_providers.items() if key == provider_id}
    return await _choose(launch, evolve(settings, model_providers=providers), role, config, above)


async def for_thread(agent: AgentState) -> Routing:
    """On the provider that it has. The settings may give it another model there. Raises RequestError."""
    routing = await _kept(agent)
    role = next((each.role for each in agent.lineage() if "model_context_window" in each.role.layer), None)
    if not (role and role.model and role.model != "inherit"):
        return routing
    # In a role's file the window is that of the role's model, and not of the one in the settings.
    settings, choice = routing.settings, routing.choice
    entry, models = settings.models.get(choice.id, ModelEntry(choice.provider, choice.name)), dict(settings.models)
    if role.model in (choice.id, choice.name) or CLAUDE_ALIASES.get(role.model) == choice.name:
        models[choice.id] = evolve(entry, context_window=settings.model_context_window)
    return evolve(routing, settings=evolve(settings, models=models, model_context_window=None))


async def _kept(agent: AgentState) -> Routing:
    role, settings, route = agent.role, agent.settings, route_of(agent)
    if agent.progress.route:
        return _restored(agent, agent.progress.route, settings)
    try:
        now = await for_task(agent.tree.launch, agent.tree.folder, role, agent.config, agent.delegator)
    except RequestError:
        now = None
    if route is None:
        return _unrecorded(agent, now, settings)
    if now and now.route.address == route.address and (settings.model or role.model or now.choice.name == route.name):
        return evolve(now, route=evolve(now.route, exclusive=route.exclusive or now.route.exclusive))
    restored = _restored(agent, route, settings)
    if now and now.route.address != route.address:
        notice = f"This thread stays with {route.provider}, though the settings now choose {_place(now.route)}."
        return evolve(restored, notices=(notice,))
    return restored


async def check_thread(agent: AgentState) -> None:
    """Raises RequestError if it cannot go on where it is."""
    role, route = agent.role, route_of(agent)
    if agent.snapshot.group:
        for member in [agent.chosen] if agent.chosen else agent.children[:1]:
            await check_thread(member)
    elif not role.external:
        await for_thread(agent)
    elif route:
        why = f"its role {role.name} now stands for an external agent. Start a new agent"
        raise InvalidState("providerUnavailable", f"This thread is with {_place(route)}, but {why}.")


async def check_external(role: Role, parent: AgentState | None) -> None:
    """An external agent has a provider of its own, to which no model may take code that was to stay off it."""
    if parent is None:
        return
    above = await for_thread(parent)
    is_bound = any(each.role.model_provider for each in parent.lineage())
    is_own = ModelCatalog(above.settings, parent.tree.client.environ).is_own(above.choice.provider)
    if above.route.address == EMBEDDED or (is_bound and is_own):
        why = f"The role {role.name} is an external agent, and your work must stay with {above.choice.provider}."
        raise BadParams("unknownRole", f"{why} Use another role.")


async def move(agent: AgentState, provider: str | None, model: str | None) -> None:
    """With the descendants that share its provider. With neither name, to the model that a new agent would get."""
    role, settings = agent.role, agent.settings
    if agent.snapshot.group:
        for member in [agent.chosen] if agent.chosen else agent.children:
            await move(member, provider, model)
        return
    if role.external:
        raise BadParams("invalidParams", f"{agent.name} is an external agent, which chooses its own provider.")
    if any(name is not None and not name.strip() for name in (provider, model)):
        raise BadParams("invalidParams", "The provider or the model is empty. Name one, or leave it out.")
    if model and not provider and not settings.models.get(model, ModelEntry()).provider:
        here = await for_thread(agent)
        provider, settings = here.choice.provider, here.settings
    if provider:
        settings, model = _named(agent.tree.launch, settings, provider, model), None
    settings = evolve(settings, agents=evolve(settings.agents, default_subagent_model=None))
    plain = evolve(role, model=None, model_provider=None, difficulty=None, doubts=())
    routing = await _choose(
        agent.tree.launch, settings, plain, evolve(agent.config, model=model, difficulty=None), None
    )
    new = evolve(routing.route, exclusive=True)
    for each in [agent, *_sharing(agent)]:
        each.update_progress(route=new)
        each.set_model(new)
        each.emit("notice", f"The thread was moved to {new.model} on {_place(new)}.")


def _named(launch: Launch, settings: Settings, provider: str, model: str | None) -> Settings:
    """As if the user's highest layer named these."""
    catalog = ModelCatalog(settings, launch.client.environ)
    if not catalog.defines(provider):
        raise unknown_provider(settings, "The move names", provider)
    if model is None and (current := catalog.current()) and current.provider == provider:
        model = current.id
    if (listed := settings.models.get(model or "")) and listed.provider not in (None, provider):
        raise BadParams("unknownModel", f"The model {model!r} is on {listed.provider}, not on {provider}.")
    values = {"model_provider": provider} | ({"model": model} if model else {})
    return lay(evolve(settings, model=None), Layer(OVERRIDES_LABEL, values=values))


def _sharing(agent: AgentState) -> list[AgentState]:
    def place(each: AgentState) -> str | None:
        route = route_of(each)
        return route.address if route else each.snapshot.model

    below = [each for each in agent.subtree() if each is not agent and place(each) == place(agent)]
    return [each for each in below if not ((role := each.role).external or role.model_provider)]


async def _choose(launch: Launch, settings: Settings, role: Role, config: TaskConfig, above: Routing | None) -> Routing:
    environ, parent = launch.client.environ, above.choice if above else None
    settings = await launch.client.models.discover(settings, role, config.model, parent)
    confined = bool(above and above.route.exclusive)
    choice, notices = choose_model(
        settings,
        environ,
        role=role,
        model=config.model,
        effort=config.effort,
        difficulty=config.difficulty,
        parent=parent,
        confined=confined,
    )
    address = address_of(choice.provider, settings, environ)
    assert address  # `choose_model` refuses a provider that has none
    catalog = ModelCatalog(settings, environ)
    others = {listed.provider for key in catalog.models if (listed := catalog.listed(key))} - {choice.provider}
    usual = parent or catalog.current()
    # A role or a request that leads to the user's own server is meant to keep the whole task there.
    is_drawn_in = (
        catalog.is_own(choice.provider) and (role.model or config.model) and usual and usual.provider != choice.provider
    )
    exclusive = confined or not others or bool(role.model_provider or is_drawn_in or catalog.embedded_only)
    route = Route(
        choice.id, choice.name, choice.effort, choice.provider, address.host, address.digest, exclusive, address.keyless
    )
    routing = Routing(choice, settings, route, tuple(notices))
    name = _unplaced_model(role, catalog, choice)
    if name and await launch.client.models.lists_nothing(choice.provider, settings):
        hoped = evolve(choice, id=name, name=name)
        # The last notice says that the role's model is replaced.
        return Routing(hoped, settings, evolve(route, model=name, name=name), tuple(notices[:-1]), routing)
    return routing


def _unplaced_model(role: Role, catalog: ModelCatalog, choice: ModelChoice) -> str | None:
    """The role's, if no provider is known to have it. An alias such as `opus` names a rank, and no model."""
    name = role.model
    if not name or role.model_provider or name in ("inherit", *CLAUDE_ALIASES, *catalog.settings.models):
        return None
    return None if catalog.served(name, choice) else name


def _restored(agent: AgentState, route: Route, settings: Settings) -> Routing:
    if ModelCatalog(settings, agent.tree.client.environ).embedded_only and route.address != EMBEDDED:
        raise _stuck(agent, f"This thread is with {_place(route)}, but the settings allow only the embedded model.")
    found = find_again(
        route.provider, Address(route.host, route.address, route.keyless), settings, agent.tree.client.environ
    )
    if found is None:
        how = (
            "has another address"
            if find_provider(route.provider, settings, agent.tree.client.environ)
            else "is not defined"
        )
        raise _stuck(agent, f"This thread is with {_place(route)}, which {how} in the settings here.")
    provider_id, settings = found
    choice = ModelChoice(route.model, provider_id, route.name, route.effort)
    return Routing(choice, settings, evolve(route, exclusive=True))


def _unrecorded(agent: AgentState, now: Routing | None, settings: Settings) -> Routing:
    """Version 0.1 stored only the model's id, which several providers may share."""
    model = agent.snapshot.model
    if (
        now
        and now.choice.id == model
        and ModelCatalog(now.settings, agent.tree.client.environ).is_own(now.choice.provider)
    ):
        return now
    if model == LOCAL:
        return _restored(agent, Route(LOCAL, LOCAL, None, LOCAL, "this machine", EMBEDDED), settings)
    raise _stuck(agent, f"This thread ran on {model!r} under an earlier version, which did not store the provider.")


def _stuck(agent: AgentState, why: str) -> InvalidState:
    advice = f"To move it: `subagent-lsp steer {agent.id} --provider PROVIDER MESSAGE`."
    return InvalidState("providerUnavailable", f"{why} Nothing was sent. {advice}")


def _place(route: Route) -> str:
    return f"{route.provider} ({route.host})"
