"""The buffers of an editor that has gone, on which its agents go on."""

from pathlib import Path

import anyio
from anyio import to_thread

from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.view import UserView
from lsp_server.sandbox import disk

_POLL_SECONDS = 0.25


async def follow_disk(buffers: Buffers) -> None:
    """Saved text gives way to the disk at once, and unsaved text as soon as its file changes there."""
    kept = await to_thread.run_sync(
        lambda: {path: _stamp(path) for path in list(buffers.open) if _is_unsaved(buffers, path)}
    )
    while True:
        for path in buffers.open.keys() - kept.keys():
            buffers.remove(path)
        if not kept:
            return
        await anyio.sleep(_POLL_SECONDS)
        kept = await to_thread.run_sync(_unchanged, kept)


def _unchanged(stamps: dict[Path, int | None]) -> dict[Path, int | None]:
    return {path: stamp for path, stamp in stamps.items() if _stamp(path) == stamp}


def _stamp(path: Path) -> int | None:
    return disk.signature(status) if (status := disk.status_of(path)) else None


def _is_unsaved(buffers: Buffers, path: Path) -> bool:
    return UserView(path.parent, buffers).is_unsaved(path.name)
