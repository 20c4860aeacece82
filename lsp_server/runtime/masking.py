"""Keeps secret values out of one agent's thread, and masks out of its files."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from anyio import to_thread

from lsp_server.drafts.draft import Change
from lsp_server.drafts.masks import MaskedStream, Masker, masks_in
from lsp_server.drafts.secret_files import own_files, text_of
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.secrets import masker_for
from lsp_server.state.tree import Tree
from lsp_server.tools.tool import Tool, ToolContext, ToolError, is_unguarded

_FILE_TEXTS = {"write_file": ("content",), "edit_file": ("old_string", "new_string")}
_ONLY_TALK = ("task", "team", "review")  # a child sees the same masks, under the same rules


class Masking:
    """Every tool runs through `run`, and every text from outside reaches a model or the store through `result`,
    `mask` or `output`.
    """

    def __init__(self, context: ToolContext, tree: Tree, stream: Callable[[str], None]) -> None:
        self.masker = Masker()  # as last made
        self._context = context
        self._tree = tree
        self._send = stream
        self._shown = ""  # the files that the user let the call in flight read
        self._stream: MaskedStream | None = None

    def fresh_masker(self) -> Masker:
        """Blocks."""
        self.masker = masker_for(self._tree.view, self._context.settings, self._tree.client.environ)
        return self.masker

    async def refresh(self) -> None:
        await to_thread.run_sync(self.fresh_masker)

    async def mask(self, text: str) -> str:
        """Looks for secrets anew, since the user may just have typed one."""
        return await to_thread.run_sync(lambda: self.fresh_masker().mask(text))

    def mask_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """For the thread. In text mode, they quote the file."""
        return {key: self.masker.mask(value) if isinstance(value, str) else value for key, value in arguments.items()}

    async def run(self, tool: Tool, arguments: dict[str, Any]) -> str:
        """Give what it returns or raises to `result`."""
        await self.refresh()
        self._shown = ""
        if is_unguarded(self._context.settings):
            await self.reveal(await to_thread.run_sync(own_files, self._tree.folder))
        if tool.name not in _ONLY_TALK and masks_in(json.dumps(arguments)):
            arguments = await to_thread.run_sync(self._restored, tool.name, arguments)
        try:
            return await tool.run(self._context, arguments)
        finally:
            stream, self._stream = self._stream, None
            if stream and (rest := stream.flush()):
                self._send(rest)

    def result(self, text: str) -> str:
        """Blocks."""
        shown, self._shown = self._shown, ""
        return self.fresh_masker().mask(text, shown)

    def output(self, text: str) -> None:
        self._stream = self._stream or MaskedStream(self.masker, self._shown)
        if masked := self._stream.feed(text):
            self._send(masked)

    async def reveal(self, files: Iterable[Path]) -> None:
        """The call in flight may show what these hold."""
        self._shown += await to_thread.run_sync(lambda: "".join(f"{self._text(file)}\n" for file in files))

    def refuse_masks_written(self, before: Mapping[str, Change]) -> str:
        """For a program whose calls we do not see. Takes back each file that gained a mask, and says so. Blocks."""
        draft, refused = self._context.draft, []
        for path, change in draft.changes.items():
            old = before[path].new if path in before else change.base
            if change.new and set(masks_in(change.new.text)).difference(masks_in(old.text) if old else ()):
                draft.change(path, change.new, old)
                refused.append(path)
        return f"Its changes to {one_line(', '.join(refused), 500)} were discarded." if refused else ""

    def _text(self, file: Path) -> str:
        return f"{text_of(file)}\n{self._in_draft(str(file))}"

    def _in_draft(self, given: str) -> str:
        draft = self._context.draft
        with suppress(OSError, ValueError):
            if (path := relative(draft, resolve(draft, given))) and (file := draft.read(path)):
                return readable(file.text)
        return ""

    def _restored(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """A value goes back only into a file that holds it, so a mask never carries a secret to a new place."""
        path = arguments.get("file_path") if tool in _FILE_TEXTS else None
        held = self._in_draft(path) if isinstance(path, str) else ""
        texts = {key: text for key in _FILE_TEXTS.get(tool, ()) if isinstance(text := arguments.get(key), str)}
        restored = arguments | {key: self.masker.restore(text, held) for key, text in texts.items()}
        if left := [mask for mask in masks_in(json.dumps(restored)) if mask not in held]:
            raise ToolError(
                f"Not done: {left[0]} is not text, but a mask that stands for a secret value."
                + (
                    f" {path} does not hold that value now. If it did, read it again."
                    if path
                    else " Only edit_file and write_file can keep one, in a file that holds its value."
                )
                + " Programs get the real value, so have them read it from its variable or its file."
            )
        return restored
