"""Only complete work whose check has passed lands by itself, or exits with 0."""

import pytest

from lsp_server.testing.scripted_model import Reply, call, say
from tests.support.people import PROJECT
from tests.support.shells import PYTHON
from tests.support.steps import bash, edit, write

TEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert calc.add(1, 2) == 3\n"
)
RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
CHECK = f"{PYTHON} -m unittest discover -s . -t ."
OLD_FAILURE = {"calc.py": RIGHT, "test_old.py": TEST.replace("3", "4")}


def run(cli, desk, *steps, flags=()):
    desk.model.script("TASK", *steps, *[say("Done.")] * 3)
    before, result = desk.files(), cli("run", "--scope", "**", "--yes", "--apply", "--json", *flags, "TASK")
    assert (result.status == 0) == (desk.files() != before), result.err
    return result.status, result.records[-1]


@pytest.mark.parametrize(
    ("files", "step", "verdict"),
    [
        ({}, write("calc.py", RIGHT), "passed"),
        ({"calc.py": RIGHT}, bash("sed -i 's/add(/plus(/' calc.py test_calc.py"), "passed"),
        ({}, edit("test_calc.py", "    def", "    @unittest.skip('flaky')\n    def"), "weakened"),
        (OLD_FAILURE, write("calc.py", WRONG), "failed"),
        (OLD_FAILURE, edit("calc.py", "a + b", "b + a"), "failedAsBefore"),
    ],
)
def test_the_verdict_says_what_the_check_showed(cli, desk, files, step, verdict):
    desk.write({"calc.py": WRONG, "test_calc.py": TEST} | files)
    status, agent = run(cli, desk, step, flags=("--verify", CHECK))
    assert (agent["proposal"]["verification"]["verdict"], status) == (verdict, verdict != "passed")
    assert ("Put the tests back" in desk.model.requests[-1].text) == (verdict == "weakened")


def test_a_new_test_does_not_cover_for_a_skipped_one(cli, desk):
    desk.write({"calc.py": RIGHT, "test_calc.py": TEST})
    steps = (
        write("calc.py", WRONG + "def plus(a, b):\n    return a + b\n"),
        write("test_plus.py", TEST.replace("add", "plus")),
        edit("test_calc.py", "    def", "    @unittest.skip('flaky')\n    def"),
    )
    status, agent = run(cli, desk, *steps, flags=("--verify", CHECK))
    assert (status, agent["proposal"]["verification"]["verdict"]) == (1, "weakened")


def test_a_change_that_removes_the_checks_program_has_failed(cli, desk):
    desk.write({"run.sh": "true\n"})
    _, agent = run(cli, desk, bash("rm run.sh"), flags=("--verify", "bash run.sh"))
    assert agent["proposal"]["verification"]["verdict"] == "failed"


@pytest.mark.parametrize(
    "command", ["no-such-program", "./plain.sh", "sh missing.sh", "make test", "make other", f"{PYTHON} -m no_runner"]
)
def test_a_check_that_could_not_run_has_no_exit_code(cli, desk, command):
    desk.write({"plain.sh": "true\n", "Makefile": "test:\n\tno-such-program\n"})
    status, agent = run(cli, desk, write("a.txt", "new\n"), flags=("--verify", command))
    check = agent["proposal"]["verification"]
    assert (status, check["verdict"], check["exitCode"]) == (1, "notRun", None)


@pytest.mark.parametrize("flags", [(), ("--verify", "true"), ("-c", "verify='true'"), ("--trust",)])
def test_work_does_not_land_unchecked_because_the_projects_check_has_changed(cli, desk, flags):
    desk.write({PROJECT: 'verify = "true"\n'})
    assert cli("trust").status == 0
    desk.write({PROJECT: 'verify = "true && true"\n'})
    status, agent = run(cli, desk, write("a.txt", "new\n"), flags=flags)
    assert (status, "not trusted" in agent.get("incomplete", "")) == ((0, False) if flags else (1, True))


def child(name):
    return call("task", tasks=[{"name": "child", "prompt": name, "role": "worker", "scope": ["b.txt"]}])


@pytest.mark.parametrize(
    ("steps", "flags", "why"),
    [
        ([write("a.txt", "new\n")], ("--max-rounds", 1), "out of rounds"),
        ([bash("echo new > a.txt; head -c 17000000 /dev/zero > large")], (), "cannot land: large"),
        ([], ("--verify", "false"), "changed nothing"),
        ([write("a.txt", "new\n"), child("WRITES")], ("--role", "lead"), "did not review"),
        ([write("a.txt", "new\n"), child("FAILS")], ("--role", "lead"), "child, which failed"),
    ],
)
def test_incomplete_work_says_why(cli, desk, steps, flags, why):
    desk.model.script("WRITES", write("b.txt", "new\n"), say("Written."))
    desk.model.script("FAILS", Reply("No credit.", status=400))
    status, agent = run(cli, desk, *steps, flags=flags)
    assert status == 1 and why in agent["incomplete"]


def test_a_check_goes_stale_from_one_process_to_the_next(cli, desk):
    agent = cli.work("FIX", "--verify", "true")
    assert "(stale)" not in cli("list").out
    desk.write({"other.txt": "new\n"})
    assert "(stale)" in cli("list").out and "changed since" in cli("diff", agent).err
