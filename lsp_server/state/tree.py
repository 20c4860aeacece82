"""What an agent that the user started shares with its descendants: its folder, settings, environment and client."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import anyio
from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.drafts.masks import Masker
from lsp_server.drafts.secret_values import has_generated_word, names_a_secret
from lsp_server.protocol.visible import one_line
from lsp_server.sandbox.environment import command_environment
from lsp_server.state.client import Client
from lsp_server.state.settings import SettingsResolver
from lsp_server.store.records import LaunchRecord

# Permissions and trust are a client's to give, and a thread's model is held by its route.
_KEPT_SETTINGS = (
    "agents",
    "mcp_servers",
    "sandbox_backend",
    "sandbox_workspace_write",
    "shell_environment_policy",
    "skills",
    "subagent",
    "verify",
)
# These lead to a login session's sockets and to the user's own folders, so yesterday's are of no use.
_OF_THE_SESSION = (
    *("HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "ATOMCODE_HOME", "XDG_*", "TMPDIR", "TEMP", "TMP"),
    *("SSH_*", "GPG_*", "DBUS_*", "*DISPLAY", "XAUTHORITY", "VSCODE_*", "GIT_ASKPASS", "*_PROXY"),
)


@frozen
class Launch:
    client: Client  # its buffers, keys and permissions
    settings: SettingsResolver
    environ: Mapping[str, str]  # for the programs that agents start
    notices: tuple[str, ...] = ()  # for a client other than the one that began it

    @classmethod
    def of(cls, client: Client, record: LaunchRecord | None = None) -> "Launch":
        if record is None or record.client == client.id:
            return cls(client, client.settings, client.environ)
        current = {
            name: value
            for name, value in client.environ.items()
            if name in record.secret_variables or names_a_secret(name) or _is_of_the_session(name)
        }
        notices = []
        if kept := sorted(record.settings.keys() - client.overrides.keys()):
            notices.append(f"This task keeps the settings that it began with: {', '.join(kept)}.")
        given = current.keys() | client.overrides.keys()
        if missing := [name for name in (*record.secret_variables, *record.secret_settings) if name not in given]:
            names = one_line(", ".join(missing), 500)
            notices.append(
                f"It goes on without these, which may be secret, so were not stored, and are not set here: {names}."
            )
        return cls(client, client.settings_over(record.settings), record.environ | current, tuple(notices))


def launch_record(client: Client, settings: Settings, masker: Masker) -> LaunchRecord:
    """Blocks."""
    variables = {name: value for name, value in client.environ.items() if not _is_of_the_session(name)}
    environ = {name: value for name, value in variables.items() if not _holds_secret({name: value}, masker)}
    reaching = variables.keys() & command_environment(variables, settings, None).keys()
    secret = [name for name in variables.keys() - environ.keys() if name in reaching or not names_a_secret(name)]
    overrides = {name: value for name, value in client.overrides.items() if name in _KEPT_SETTINGS}
    if isinstance(table := client.overrides.get("workspace"), dict) and table.get("settings"):
        overrides["workspace"] = {"settings": table["settings"]}
    plain = {name: value for name, value in overrides.items() if not _holds_secret(value, masker)}
    return LaunchRecord(
        client.id, environ, tuple(sorted(secret)), plain, tuple(sorted(overrides.keys() - plain.keys()))
    )


def _holds_secret(value: object, masker: Masker) -> bool:
    match value:
        case str():
            return masker.mask(value) != value or has_generated_word(value)
        case dict():
            texts = {key: item for key, item in value.items() if isinstance(item, str)}
            others = [item for key, item in value.items() if key not in texts]
            return any(map(names_a_secret, texts)) or _holds_secret([*map("=".join, texts.items()), *others], masker)
        case list():
            return any(_holds_secret(item, masker) for item in value)
    return not isinstance(value, int | float | None)  # such as a date, which JSON cannot hold


def _is_of_the_session(name: str) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in _OF_THE_SESSION)


class Tree:
    """One process at a time owns it, and may change it."""

    def __init__(self, tree_id: str, folder: Path, client: Client, record: LaunchRecord | None) -> None:
        self.id = tree_id
        self.folder = folder
        self.record = record  # None in a store of an older format
        self.view = client.workspace.view(folder)
        self.launch = Launch.of(client, record)
        self.approved_edits: set[str] = set()
        self.approved_hosts: set[str] = set()
        self.owned = False
        self.clock = 0  # the store's, when this copy was last in step with it
        self.holds = 0  # requests and runs that need it to stay ours
        self.lock = anyio.Lock(fast_acquire=True)  # one decision or activation at a time

    @property
    def client(self) -> Client:
        return self.launch.client

    def hand_to(self, client: Client) -> None:
        """While none of its agents is at work."""
        self.launch, self.view.buffers = Launch.of(client, self.record), client.workspace.buffers

    def depends_on(self, client: Client) -> bool:
        return client is self.client or self.view.buffers is client.workspace.buffers

    def is_seen_by(self, client: Client) -> bool:
        return client is self.client or self.folder in client.workspace.folders
