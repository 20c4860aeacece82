"""Workers that change numbered lines, and what those lines then are."""

from lsp_server.testing.scripted_model import call, calls, say

ON_DISK = {"workspace": {}}  # a client with these capabilities leaves the writing to the server


def lines(*changed):
    return "".join(f"line {n},\nchanged\n" if n in changed else f"line {n}.\n" for n in range(1, 21))


def edits(path, *numbers):
    return calls(
        *(call("edit_file", file_path=path, old_string=f"line {n}.", new_string=f"line {n},\nchanged") for n in numbers)
    )


async def propose(desk, editor, path, *numbers, then=()):
    if not desk.path(path).exists():
        desk.write({path: lines()})
    prompt = f"TASK{len(desk.model.scripts)}"
    desk.model.script(prompt, edits(path, *numbers), say("Done."), *then)
    return await editor.work(prompt)


def hunks(proposal):
    return {hunk["id"]: hunk["state"] for file in proposal["files"] for hunk in file["hunks"]}


def store_of(desk):
    return desk.path("~/state/subagent-lsp/store.sqlite3")
