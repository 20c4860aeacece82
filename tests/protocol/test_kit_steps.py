"""A mistake in a test's own script is reported, and not retried."""

import sys

TEST = """
import pytest

def asserting(request):
    assert "absent" in request.system, "my own words"

@pytest.mark.asyncio
@pytest.mark.parametrize("step", [asserting, "plain text"])
async def test_it(desk, step):
    desk.model.script("GO", step)
    agent = await (await desk.editor()).run("GO")
    assert (agent["state"], len(desk.model.asked("GO"))) == ("failed", 1)
"""


def test_a_step_that_raises_fails_the_agent_at_once_and_then_the_test(desk):
    desk.write({"test_it.py": TEST})
    done = desk.run(sys.executable, "-m", "pytest", "--basetemp", desk.path("~/temporary"))
    assert "2 passed, 2 errors" in done.stdout.splitlines()[-1], done.stdout
    assert "AssertionError: my own words" in done.stdout and "A step gave 'plain text'" in done.stdout
