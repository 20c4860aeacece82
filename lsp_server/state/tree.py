"""What an agent that the user started shares with its descendants."""

from pathlib import Path

import anyio

from lsp_server.state.client import Client
from lsp_server.state.launch import Launch
from lsp_server.store.records import LaunchRecord


class Tree:
    """One process at a time owns it, and may change it."""

    def __init__(self, tree_id: str, folder: Path, client: Client, record: LaunchRecord | None) -> None:
        self.id = tree_id
        self.folder = folder
        self.record = record  # None in a store of an older format
        self.view = client.workspace.view(folder)
        self.launch = Launch.of(client, record)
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

    def is_seen_by(self, client: Client) -> bool:
        return client is self.client or self.folder in client.workspace.folders
