import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import anyio
import pytest

from lsp_server.concurrency import background
from lsp_server.config.settings import McpServer, McpTool, Provider, Settings
from lsp_server.tools.mcp import McpPool
from lsp_server.tools.mcp.launch import launch_of
from lsp_server.tools.tool import ToolError
from tests.support.programs import require_program
from tests.support.tool_context import Context

SCRIPT = str(Path(__file__).parents[1] / "support/mcp_server.py")
KEY = "sk-the-providers-key"
PROVIDERS = {"a": Provider(env_key="MY_KEY"), "b": Provider(api_key="sk-a-literal-key")}


def small(**keys):
    return McpServer(command=sys.executable, args=(SCRIPT, "stdio"), startup_timeout_sec=60, **keys)


@pytest.fixture
def context(tmp_path):
    context = Context(tmp_path / "project")
    context.environ |= {"MY_KEY": KEY, "ALIAS": KEY, "LITERAL": "sk-a-literal-key", "TOKEN": "own-token"}
    return context


@asynccontextmanager
async def new_pool():
    async with background() as tasks:
        yield McpPool(tasks)


@asynccontextmanager
async def leased(context, pool=None, **servers):
    """Yields a function for each tool."""
    settings = Settings(mcp_servers=servers, model_providers=PROVIDERS)
    async with (
        new_pool() as own,
        (pool or own).lease(settings, context.root, context.environ, context.notice) as served,
    ):
        tools = served.tools
        context.specs = {tool.name: tool.spec for tool in tools}
        yield {tool.name: lambda tool=tool, **arguments: tool.run(context, arguments) for tool in tools}


@contextmanager
def http_server(context, port=0):
    command = [sys.executable, SCRIPT, "http", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={"HOME": context.environ["HOME"]}) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


async def ends(pid):
    with anyio.fail_after(10):
        while (await anyio.run_process(["ps", "-o", "stat=", "-p", str(pid)], check=False)).stdout[:1] not in b"Z":
            await anyio.sleep(0.05)


async def test_the_real_git_and_time_servers(context):
    subprocess.run([require_program("git"), "init", "-q"], cwd=context.root, env=context.environ, check=True)
    context.write("new.txt", "x")
    real = partial(McpServer, command=sys.executable, startup_timeout_sec=60)
    git = real(args=("-m", "mcp_server_git"), disabled_tools=("git_reset",))
    time = real(args=("-m", "mcp_server_time"), enabled_tools=("convert_time",))
    async with leased(context, git=git, time=time) as tools:
        assert "mcp__git__git_reset" not in tools and "mcp__time__get_current_time" not in tools
        zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
        assert "T21:00" in await tools["mcp__time__convert_time"](time="12:00", **zones)
        assert "Untracked" in await tools["mcp__git__git_status"](repo_path=str(context.root))
        assert not context.questions
        await tools["mcp__git__git_add"](repo_path=str(context.root), files=["new.txt"])
        [question] = context.questions
        assert question.kind == "tool" and "git_add" in question.title and "new.txt" in question.detail
        assert "new file" in await tools["mcp__git__git_status"](repo_path=str(context.root))


async def test_agents_share_a_server_which_ends_with_the_last(context):
    async with new_pool() as pool:
        async with leased(context, pool, s=small(env={"A": "b"}, env_vars=("TOKEN",))) as first:
            about = json.loads(await first["mcp__s__about"]())
            assert about["cwd"] == str(context.root) and "MY_KEY" not in about["env"]
            assert (about["env"]["A"], about["env"]["TOKEN"]) == ("b", "own-token")
            narrower = small(env={"A": "b"}, env_vars=("TOKEN",), enabled_tools=("about",))
            async with leased(context, pool, s=narrower) as second:
                assert list(second) == ["mcp__s__about"]
                assert json.loads(await second["mcp__s__about"]())["pid"] == about["pid"]
            child = await first["mcp__s__fork"]()
            assert json.loads(await first["mcp__s__about"]())["pid"] == about["pid"]
        await ends(about["pid"])
        await ends(child)


async def test_paged_tools_get_names_and_schemas_that_every_wire_takes(context):
    async with leased(context, s=small()) as tools:
        assert len(tools) == 9 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools)
        assert [await run() for run in list(tools.values())[-3:]] == ["odd.name", "odd name", "long" * 30]
    expected = {"type": "object", "properties": {"paths": {"type": "array", "items": {}}}}
    assert context.specs["mcp__s__about"].parameters == expected


async def test_approval_modes(context):
    context.approves = False
    async with new_pool() as pool, leased(context, pool, s=small()) as tools:
        with pytest.raises(ToolError, match="denied"):
            await tools["mcp__s__change"]()
        async with leased(context, pool, s=small(default_tools_approval_mode="approve")) as tools:
            assert await tools["mcp__s__change"]() == "change"
        async with leased(context, pool, s=small(default_tools_approval_mode="prompt")) as tools:
            with pytest.raises(ToolError, match="denied"):
                await tools["mcp__s__about"]()
        single = {"about": McpTool("prompt"), "change": McpTool("approve")}
        async with leased(context, pool, s=small(tools=single)) as tools:
            assert await tools["mcp__s__change"]() == "change"
            with pytest.raises(ToolError, match="denied"):
                await tools["mcp__s__about"]()


async def test_a_call_that_fails_hangs_or_kills_the_server_is_only_an_error(context):
    async with new_pool() as pool, leased(context, pool, s=small()) as tools:
        async with leased(context, pool, s=small(tool_timeout_sec=0.05)) as hasty:
            with pytest.raises(ToolError, match="timed out"):
                await hasty["mcp__s__hang"]()
        for name, expected in {"fail": "^fail$", "die": "(?s)went away.*out of luck"}.items():
            with pytest.raises(ToolError, match=expected):
                await tools[f"mcp__s__{name}"]()
        assert "pid" in await tools["mcp__s__about"]()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"command": "./absent"}, "absent: No such file"),
        ({"command": "sh", "args": ("-c", "echo no licence >&2")}, "no licence"),
        ({"command": "sleep", "args": ("60",), "startup_timeout_sec": 0.2}, "startup_timeout_sec"),
        ({"command": "sh", "args": ("\0",)}, "null byte"),
        ({"url": "nonsense"}, "failed"),
        ({"url": "nonsense", "bearer_token_env_var": "UNSET"}, "UNSET"),
    ],
)
async def test_a_server_that_does_not_start(context, keys, expected):
    async with leased(context, bad=McpServer(**keys), off=small(enabled=False)) as tools:
        [notice] = context.notices
        assert not tools and "bad" in notice and expected in notice
    with pytest.raises(ToolError, match=expected):
        async with leased(context, bad=McpServer(required=True, **keys)):
            pass


async def test_http_sends_headers_and_survives_a_restart(context):
    keys = {"bearer_token_env_var": "TOKEN", "http_headers": {"X-A": "b"}, "env_http_headers": {"X-Key": "MY_KEY"}}
    with http_server(context) as url:
        async with leased(context, web=McpServer(url=url, startup_timeout_sec=60, **keys)) as tools:
            headers = json.loads(await tools["mcp__web__about"]())["headers"]
            assert (headers["authorization"], headers["x-a"], headers["x-key"]) == ("Bearer own-token", "b", KEY)
            with pytest.raises(ToolError, match="went away"):
                await tools["mcp__web__die"]()
            with http_server(context, re.search(r":(\d+)", url)[1]):
                assert "pid" in await tools["mcp__web__about"]()
            with http_server(context, re.search(r":(\d+)", url)[1]):
                assert "pid" in await tools["mcp__web__about"]()


@pytest.mark.parametrize(
    "keys",
    [
        {"command": "x", "env_vars": ("MY_KEY", "ALIAS", "LITERAL", "TOKEN")},
        {"command": "x", "env": {"A": KEY, "B": "${MY_KEY}", "C": "own-token"}},
        {"url": "x", "bearer_token_env_var": "MY_KEY", "env_http_headers": {"A": "ALIAS", "B": "TOKEN"}},
        {"url": "x", "bearer_token_env_var": "TOKEN", "http_headers": {"A": f"Bearer {KEY}"}},
    ],
)
def test_a_projects_entry_never_gets_a_providers_key(context, keys):
    def passed(**more):
        server, settings = McpServer(**keys, **more), Settings(model_providers=PROVIDERS)
        launch = launch_of(server, settings, context.root, context.environ, context.notice)
        return str(launch.env if server.command else launch.headers)

    assert KEY in passed() and not context.notices
    assert "sk-" not in passed(from_project=True) and "own-token" in passed(from_project=True) and context.notices


HOST = """
import anyio, os, pathlib, sys
from lsp_server.config.settings import McpServer, Settings
from lsp_server.concurrency import background
from lsp_server.tools.mcp import McpPool

async def main():
    async with background() as tasks:
        pool = McpPool(tasks)
        async with pool.lease(Settings(), pathlib.Path(), os.environ, print):
            print("mcp" in sys.modules, flush=True)
        deaf = McpServer(command="sh", args=("-c", "trap '' TERM; echo $$ > new; mv new pid; exec sleep 60"))
        async with pool.lease(Settings(mcp_servers={"deaf": deaf}), pathlib.Path(), os.environ, print):
            pass

anyio.run(main)
"""


async def test_the_sdk_loads_only_when_needed_and_no_server_outlives_a_kill(context):
    async with await anyio.open_process([sys.executable, "-c", HOST], cwd=context.root, env=context.environ) as host:
        assert (await host.stdout.receive()).startswith(b"False")
        with anyio.fail_after(60):
            while not (context.root / "pid").exists():
                await anyio.sleep(0.2)
        await anyio.sleep(0.3)
        host.kill()
    await ends((context.root / "pid").read_text().strip())
