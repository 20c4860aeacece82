"""Short ways to script a worker, and to read its proposal."""

import threading

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say

LINES = "".join(f"value_{number} = {number}\n" for number in range(12))


def bash(command):
    return call("bash", command=command)


def edit(path, old, new):
    return call("edit_file", file_path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", file_path=path, content=content)


def delete(path):
    return call("delete_file", file_path=path)


async def work(desk, editor, *steps, **task):
    """Runs a worker through these steps. A pair is what the user does while the model thinks, and then the step."""
    prompt = f"TASK{len(desk.model.scripts)}"
    gates = {n: threading.Event() for n, step in enumerate(steps) if isinstance(step, tuple)}
    script = [desk.model.hold(step[1], gates[n]) if n in gates else step for n, step in enumerate(steps)]
    desk.model.script(prompt, *script, say("Done."))
    agent = await editor.spawn(prompt, **{"role": "worker", "scope": ["**"]} | task)
    for n, gate in gates.items():
        await until(lambda n=n: len(desk.model.asked(prompt)) > n)
        steps[n][0]()
        await editor.agents()  # the server has heard of it by the time that it answers
        gate.set()
    return await editor.ended(agent)


def results(desk):
    """Of the tool calls, as the model last got them."""
    return desk.model.requests[-1].results


async def state(editor, agent, action="get", **params):
    return (await editor.proposal(agent, action, **params))["state"]


async def hunks(editor, agent):
    return [hunk for file in (await editor.proposal(agent))["files"] for hunk in file["hunks"]]
