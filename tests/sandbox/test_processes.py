"""Output, timeouts, and that no process outlives its command, its agent or the server."""

import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from lsp_server.protocol import limits
from lsp_server.sandbox.service import SandboxError
from tests.support.shells import CONFINING, Agent, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

SERVER = """
import anyio, pathlib, sys
from tests.support.shells import Agent
agent = Agent(pathlib.Path(sys.argv[1]), sys.argv[2])
async def host():
    async with agent.child().shell.hosting(["sh", "-c", sys.argv[3]], agent.settings):
        await anyio.sleep_forever()
async def main():
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(host)
        tasks.start_soon(lambda: agent.child("escalated").run(sys.argv[3], escalate=True))
        await agent.run(sys.argv[3])
anyio.run(main)
"""


class Sleepers:
    """A child, a daemon in a session of its own, and one that ignores SIGTERM, known by how long they sleep."""

    def __init__(self):
        self.sleep = f"sleep 90.{random.SystemRandom().getrandbits(48)}"
        self.start = f"{self.sleep} & (setsid {self.sleep} >/dev/null 2>&1 &); (trap '' TERM; exec {self.sleep}) &"

    def count(self):
        found = 0
        for path in Path("/proc").iterdir():
            with suppress(OSError):
                found += (path / "cmdline").read_bytes() == f"{self.sleep} ".replace(" ", "\0").encode()
        return found


@pytest.fixture(params=[*CONFINING, "none"])
def agent(request, tmp_path):
    return Agent(tmp_path, request.param)


async def test_output_is_in_order_with_the_exit_code_and_no_stdin(agent):
    heard = []
    result = await agent.run(r"echo out; echo err >&2; cat; printf '\2é\377'; exit 3", on_output=heard.append)
    assert (result.exit_code, result.output, result.timed_out) == (3, "out\nerr\n\2é\ufffd", False)
    assert "".join(heard) == result.output
    assert (await agent.run("kill -9 $$")).exit_code == 137


async def test_background_processes_end_with_the_command(agent):
    sleepers = Sleepers()
    assert await agent.says(f"{sleepers.start} sleep .1; echo done") == "done\n"
    assert sleepers.count() == 0


async def test_a_timeout_ends_everything(agent):
    sleepers = Sleepers()
    result = await agent.run(f"{sleepers.start} wait", timeout=0.2)
    assert (result.timed_out, result.exit_code) == (True, 124)
    await until(lambda: not sleepers.count())


async def test_a_stop_ends_everything_and_keeps_what_was_written(agent):
    sleepers, heard = Sleepers(), []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: agent.run(f"echo half > a; {sleepers.start} echo up; wait", on_output=heard.append))
        await until(lambda: heard and sleepers.count() == 3)
        tasks.cancel_scope.cancel()
    assert agent.changed() == {"a": b"half\n"}
    await until(lambda: not sleepers.count())


async def test_a_stop_at_any_moment_leaves_nothing_running(agent):
    sleepers = Sleepers()
    await agent.says("true")
    for milliseconds in (0, 1, 2, 3, 5, 8, 13):
        with anyio.move_on_after(milliseconds / 1000):
            await agent.run(sleepers.sleep)
    assert await agent.says("echo fine") == "fine\n" and sleepers.count() == 0


async def test_a_killed_server_takes_its_processes_with_it(agent):
    sleepers = Sleepers()
    arguments = [str(agent.folder), agent.backend, f"{sleepers.start} wait"]
    with subprocess.Popen([sys.executable, "-c", SERVER, *arguments], cwd=Path(__file__).parents[2]) as server:
        try:
            await until(lambda: sleepers.count() == 9)
        finally:
            server.kill()
    await until(lambda: not sleepers.count())


async def test_a_hosted_agent_talks_and_writes_only_to_the_draft(agent):
    sleepers = Sleepers()
    script = f'read line; echo "$line $GIVEN" > a; touch ~/history; {sleepers.start} pwd; wait'
    async with agent.shell.hosting(["sh", "-c", script], agent.settings, extra_env={"GIVEN": "key"}) as hosted:
        await hosted.process.stdin.send(b"hello\n")
        assert await hosted.process.stdout.receive() == f"{hosted.cwd}\n".encode()
    assert agent.changed() == {"a": b"hello key\n"} and hosted.collected.changed == ("a",)
    assert (agent.home / "history").exists() == (agent.backend == "none") and not (agent.root / "a").exists()
    await until(lambda: not sleepers.count())


async def test_endless_output_keeps_its_start_and_its_end(tmp_path):
    heard = []
    output = await Agent(tmp_path, "overlay").says("echo first; yes | head -c 20M; echo last", on_output=heard.append)
    assert output.startswith("first\n") and output.endswith("last\n") and "bytes cut" in output
    assert max(len(output), len("".join(heard))) < limits.COMMAND_OUTPUT_BYTES + 100


async def test_a_sandbox_that_does_not_start_is_no_exit_code(tmp_path):
    agent = Agent(tmp_path, "overlay")
    await agent.says("true")
    agent.root.rmdir()
    with pytest.raises(SandboxError):
        await agent.run("true")
