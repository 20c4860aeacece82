"""A deleted file's other half is found among the files that are never proposed."""

import os

import pytest

from tests.support.shells import Agent

TEXT = "".join(f"row {number}\n" for number in range(20))


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["mv src/x.csv data/"], "data/x.csv"),
        (["cp src/x.csv data/y", "rm src/x.csv"], "data/y"),
        (["mv src/x.csv data/", "echo other > data/x.csv"], "data/x.csv"),
        (["mv src/x.csv data/y; sed -i 3d data/y"], "data/y"),
        (["gzip src/x.csv"], "src/x.csv.gz"),
        (["tar czf data/old.tgz src; rm -r src"], "data/old.tgz"),
        (["mv src/* dist/"], "dist/x.csv"),
        (["cp src/x.csv dist/", "rm src/x.csv"], "dist/x.csv"),
        (["cp src/main.py dist/", "mv src/x.csv dist/"], "dist/x.csv"),
        (["mkdir node_modules; mv src/x.csv node_modules/"], "node_modules/x.csv"),
        (["cp src/* dist/", "rm src/x.csv"], None),
        (["cp -rp src dist/; rm src/x.csv"], None),
        (["tar czf dist/all.tgz src; echo code > dist/x.o; echo log > data/log; rm src/x.csv"], None),
        (["mkdir node_modules; cp src/x.csv node_modules/; rm src/x.csv"], None),
        (["cp src/x.csv data/", "rm src/x.csv data/x.csv"], None),
    ],
    ids=str,
)
async def test_a_move_is_told_from_a_build(tmp_path, commands, expected):
    agent = Agent(tmp_path, "overlay")
    agent.write(".gitignore", "data/\ndist/\n*.gz\n")
    for name, text in {"src/x.csv": TEXT, "src/main.py": "main\n", "data/a": "", "dist/a": ""}.items():
        os.utime(agent.write(name, text), (1000, 1000))
    file = agent.draft.read("src/x.csv")
    for command in commands:
        await agent.says(command)
        found = agent.draft.artifacts.copy_of("src/x.csv", file)
    assert found == expected
