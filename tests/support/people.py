"""A person's home folder and project, with the settings and roles that they yield."""

from pathlib import Path

from lsp_server.config.loader import Configuration
from lsp_server.roles.catalog import Roles

CODEX = "~/.codex/config.toml"
ATOMCODE = "~/.atomcode/config.toml"
OURS = "~/xdg/subagent-lsp/config.toml"
PROJECT = ".codex/config.toml"


def codex_role(name="helper", more="", instructions="Help."):
    return f'name = "{name}"\ndescription = "Helps."\ndeveloper_instructions = "{instructions}"\n{more}'


def atomcode_role(more="", permission="explore", instructions="Help."):
    return f"---\npermission: {permission}\ndifficulty: hard\n{more}\n---\n{instructions}\n"


def claude_role(more="", instructions="Help."):
    return f"---\nname: helper\ndescription: Helps.\n{more}\n---\n{instructions}\n"


class Person:
    def __init__(self, folder, files=None, environ=None, **overrides):
        self.home, self.project = folder.resolve() / "home", folder.resolve() / "my projéct"
        self.project.mkdir(parents=True, exist_ok=True)
        (self.project / ".git").mkdir(exist_ok=True)
        places = {"HOME": self.home, "XDG_CONFIG_HOME": self.home / "xdg", "XDG_STATE_HOME": self.home / "state"}
        self.configuration = Configuration({name: str(path) for name, path in places.items()} | (environ or {}))
        self.configuration.set_overrides(overrides)
        self.roles = Roles(self.configuration)
        for name, content in (files or {}).items():
            self.write(name, content)

    def path(self, name):
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name, content):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def trust(self):
        """Allows what the project's files ask for now."""
        self.configuration.record_trust(self.project, self.catalog.trust_requests(*self.catalog.roles.values()))

    @property
    def loaded(self):
        return self.configuration.load(self.project)

    @property
    def settings(self):
        return self.loaded.settings

    @property
    def catalog(self):
        return self.roles.load(self.project)

    @property
    def messages(self):
        problems = (*self.loaded.problems, *self.catalog.problems)
        return [f"{Path(problem.path).name}: {message}" for problem in problems for message in problem.messages]
