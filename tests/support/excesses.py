"""Input past each stated limit, for a server whose memory and processor time are capped."""

import asyncio
import json
import os

from lsp_server.protocol import limits
from lsp_server.testing.client import RpcError, until
from lsp_server.testing.desk import PROGRAM
from lsp_server.testing.scripted_model import call, say

MEMORY_MIB, CPU_SECONDS = 1024, 120
_HUGE = 8 * 1024 * limits.MIB  # sparse, and far more than the cap


class Excesses:
    """Each method returns what the user or the model is told."""

    def __init__(self, desk):
        self.desk = desk

    async def start(self):
        capped = f'ulimit -d {MEMORY_MIB * 1024} && ulimit -t {CPU_SECONDS} && exec "$0" serve'
        self.editor = await self.desk.start(command=("sh", "-c", capped, PROGRAM))
        self.editor.handlers["approval/request"] = lambda asked: (
            asyncio.Event().wait() if asked["kind"] == "dispatch" else {"decision": "approve"}
        )
        await self.editor.initialize({}, [self.desk.root], {})
        await self.tool("list_directory")
        return self

    async def refusal(self, method, **params):
        try:
            await self.editor.request(method, **params)
        except RpcError as error:
            return str(error)
        return "It was accepted."

    async def spawn(self, **task):
        return await self.refusal("agent/spawn", **{"prompt": "Go.", "role": "worker", "scope": ["a"]} | task)

    async def message(self):
        chunk, count = b"x" * limits.MIB, limits.MESSAGE_BYTES // limits.MIB
        head, tail = b'{"id": "big", "method": "agent/spawn", "params": {"prompt": "', b'"}}'
        stdin = self.editor.process.stdin
        stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(head) + count * len(chunk) + len(tail), head))
        for part in [chunk] * count + [tail]:
            stdin.write(part)
            await stdin.drain()
        await until(lambda: self.editor.strays)
        answer = self.editor.strays.pop()
        assert answer["id"] == "big"
        return answer["error"]["message"]

    async def queue(self):
        tasks = [{"prompt": "Wait.", "role": "worker", "scope": [f"f{n}"]} for n in range(limits.TASKS_PER_DISPATCH)]
        for _ in range(limits.ACTIVE_AGENTS // len(tasks)):
            await self.editor.request("agent/dispatch", tasks=tasks)
        return await self.spawn()

    async def tool(self, name, /, **arguments):
        prompt = f"TOOL{len(self.desk.model.scripts)}"
        self.desk.model.script(prompt, call(name, **arguments), say("Done."))
        agent = await self.editor.work(prompt, approved=True)
        await self.editor.request("agent/close", id=agent["id"], discard=True)
        [result] = self.desk.model.asked(prompt)[-1].results
        assert len(result) <= limits.TOOL_RESULT_CHARACTERS
        return result

    async def with_files(self, files, ask):
        """A number is the size of a sparse file."""
        for name, content in files.items():
            self.desk.write({name: "old\n" * 10_000 if isinstance(content, int) else content})
            if isinstance(content, int):
                os.truncate(self.desk.path(name), content)
        try:
            return await ask
        finally:
            for name in files:
                self.desk.path(name).unlink()

    async def problems(self, files):
        return json.dumps((await self.with_files(files, self.editor.request("agent/roles")))["problems"])

    async def instructions(self):
        await self.with_files({"AGENTS.md": "Mind the tabs.\n" * 500_000}, self.tool("list_directory"))
        system = self.desk.model.requests[-1].system
        assert len(system) < 2 * limits.INSTRUCTIONS_BYTES
        return system


def _header(lines):
    return {".claude/agents/a.md": f"---\nname: a\ndescription: A.\n{lines}\n---\nHelp.\n"}


def _role_files(count, size):
    role = 'description = "A."\ndeveloper_instructions = "Help."\n'
    return {f".codex/agents/{n}.toml": f'name = "r{n}"\n{role}#{"x" * size}' for n in range(count)}


_CONFIG = ".subagent-lsp/config.toml"
_EDIT = {"file_path": "big", "old_string": "old", "new_string": "x" * 1_000_000, "replace_all": True}

# What is tried, and the words that name the limit.
QUICK = {
    "message": (Excesses.message, "limit of 64 MiB"),
    "prompt": (lambda e: e.spawn(prompt="x" * 1_000_001), "limit of 1,000,000 characters"),
    "steering": (lambda e: e.refusal("agent/steer", id="a", message="x" * 1_000_001), "limit of 1,000,000"),
    "name": (lambda e: e.spawn(name="x" * 201), "limit of 200 characters"),
    "tasks": (lambda e: e.refusal("agent/dispatch", tasks=[{"prompt": "Go."}] * 10_000), "limit of 256"),
    "globs": (lambda e: e.spawn(scope=["*"] * 10_000), "limit of 256 globs"),
    "glob": (lambda e: e.spawn(scope=["{a,b}" * 10_000]), "limit of 1024 characters"),
    "verify": (lambda e: e.spawn(verify="x" * 100_001), "limit of 100,000 bytes"),
    "command": (lambda e: e.tool("bash", command="x" * 100_001), "limit of 100,000 bytes"),
    "file": (lambda e: e.with_files({"big": _HUGE}, e.tool("edit_file", **_EDIT)), "limit of 16 MiB"),
    "edit": (lambda e: e.with_files({"big": "old\n" * 10_000}, e.tool("edit_file", **_EDIT)), "limit of 16 MiB"),
    "pattern": (lambda e: e.tool("grep", pattern="(" * 10_001), "limit of 10000 characters"),
    "repeats": (lambda e: e.tool("grep", pattern="((a{999}){999}){999}"), "limit of 200000"),
    "arguments": (lambda e: e.tool("grep", pattern=json.loads("[" * 100 + "]" * 100)), "64 levels"),
    "instructions": (Excesses.instructions, "Cut here"),
    "config file": (lambda e: e.problems({_CONFIG: _HUGE}), "limit of 1 MiB"),
    "config nesting": (lambda e: e.problems({_CONFIG: "a = " + "{a=" * 300_000}), "limit of 64"),
    "config values": (lambda e: e.problems({_CONFIG: "a = [" + "1," * 10_000 + "]"}), "limit of 10000"),
    "header lines": (lambda e: e.problems(_header("a: b\n" * 100_000)), "limit of 5000"),
    "header nesting": (lambda e: e.problems(_header("mcpServers: " + "[" * 500_000)), "limit of 64"),
}
SLOW = {
    "backtracking": (
        lambda e: e.with_files(
            {"a": "a" * 60 + "!"}, e.tool("search_replace", search="(a|aa)+$", replace="", regex=True)
        ),
        "limit of 5 seconds",
    ),
    "output": (lambda e: e.tool("bash", command="yes | head -c 2000000000"), "characters cut"),
    "written file": (lambda e: e.tool("bash", command=f"truncate -s {_HUGE} big"), "limit of 16 MiB"),
    "written files": (lambda e: e.tool("bash", command="seq 10100 | xargs touch"), "10,000 files"),
    "written bytes": (lambda e: e.tool("bash", command="seq 200 | xargs truncate -s 15M"), "256 MiB"),
    "folder depth": (lambda e: e.tool("bash", command=f"mkdir -p {'d/' * 1500}"), "64 folders"),
    "folder path": (lambda e: e.tool("bash", command=f"mkdir -p {('d' * 200 + '/') * 15}"), "2,000 bytes"),
    "role files": (lambda e: e.problems(_role_files(40, 1_000_000)), "limit of 32 MiB"),
    "role folder": (lambda e: e.problems(_role_files(10_001, 0)), "limit of 10000 entries"),
    "queue": (Excesses.queue, "limit of 2,048"),  # last, as it leaves no room
}
