"""What the layers say about the provider beyond their values: what is in doubt, and what was overruled."""

from typing import Literal

from attrs import frozen

# What a doubt rules out:
#   choice   every provider, until a higher layer names one
#   default  likewise, until a higher layer names a provider or a model
#   guess    a hosted provider that nobody named
#   key      a vendor that was picked only because its key is there
#   address  the provider `subject`, or any, until a higher layer gives its address
#   model    the model `subject`, until a higher layer gives its provider
About = Literal["choice", "default", "guess", "key", "address", "model"]


@frozen
class Doubt:
    """A sign that the user meant another provider than the settings, as they were read, would choose."""

    source: str
    message: str
    about: About = "choice"
    subject: str | None = None
    provider: str | None = None  # what seems to be meant, and so is not ruled out
    model: str | None = None  # likewise
    spares_own: bool = False  # a project's files never keep the user from a server of their own
    settled: frozenset[str] = frozenset()  # providers whose address a higher layer gives


@frozen
class Naming:
    doubts: tuple[Doubt, ...] = ()
    set_aside: frozenset[str] = frozenset()  # models on another provider than the one that a higher layer names
    is_projects_model: bool = False
    users_model: str | None = None  # what the project's `model` replaced; it still decides the provider
    is_projects_default: bool = False
    users_default: str | None = None  # likewise for `default_subagent_model`
