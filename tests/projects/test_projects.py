"""Real projects from the registries give the same result in a draft as outside, on every back end."""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from lsp_server.testing.desk import Desk
from tests.support.programs import require_program
from tests.support.shells import search_path
from tests.support.steps import bash, edit, results, work, write

pytestmark = [pytest.mark.projects, pytest.mark.timeout(900)]


class Project(NamedTuple):
    set_up: str  # as its user would, in an empty folder. Only this step has the registries
    suite: str
    summary: str  # a pattern for the part of the output that tells the result
    breaking: tuple[str, str, str]


def sdist(name, version):
    download = f"pip download -q --no-deps --no-binary {name} -d ~/sdist {name}=={version}"
    return f"{download} && tar xzf ~/sdist/*.tar.gz --strip-components 1 --no-same-owner"


PROJECTS = {
    "click": Project(
        sdist("click", "8.1.8") + " && python -m venv .venv && .venv/bin/pip install -q -e . pytest==8.3.5",
        ".venv/bin/pytest -q",
        r"\d+ passed.* in ",
        ("src/click/utils.py", "def echo(", "def echo(("),
    ),
    "itsdangerous": Project(
        sdist("itsdangerous", "2.2.0") + " && uv add -q --dev pytest==8.3.5 freezegun==1.5.1",
        "uv run pytest -q",
        r"\d+ passed.* in ",
        ("src/itsdangerous/encoding.py", 'rstrip(b"=")', 'rstrip(b"A")'),
    ),
    "vite": Project(
        "npm exec --yes create-vite@7.1.3 -- . --template vanilla-ts && npm install --silent -D vitest@3.2.4 && cat > "
        """src/counter.test.ts <<'END'
import { expect, test } from "vitest";
import { setupCounter } from "./counter";
test("starts at zero", () => {
  const button = { innerHTML: "", addEventListener() {} } as unknown as HTMLButtonElement;
  setupCounter(button);
  expect(button.innerHTML).toBe("count is 0");
});
END""",
        "npm run build && npx vitest run",
        r"\d+ modules transformed|Tests +\d+ passed",
        ("src/counter.ts", "setCounter(0)", "setCounter(1)"),
    ),
    "cjson": Project(
        """pool=$(apt-get download --print-uris libcjson1 | cut -d"'" -f2) && """
        """curl -fsSL "${pool%/*}/cjson_1.7.15.orig.tar.gz" | tar xz --strip-components 1 --no-same-owner""",
        "make test",
        r"(?s)Version: .*",
        ("cJSON.c", "CJSON_PUBLIC(const char*) cJSON_Version(void)", "oops cJSON_Version(void)"),
    ),
    "cargo": Project(
        """printf '[workspace]\\nmembers = []\\nresolver = "2"\\n' > Cargo.toml && """
        "cargo new -q --vcs none --lib sums && cargo new -q --vcs none app && "
        "cargo add -q --offline -p app --path sums",
        "cargo test",
        r"test result: \w+\. \d+ passed",
        ("sums/src/lib.rs", "left + right", "left * right + 1"),
    ),
}
IGNORED = ".venv/\n__pycache__/\n.pytest_cache/\nnode_modules/\ndist/\ntarget/\n*.o\n*.a\n*.so*\ncJSON_test\n"
COMMIT = "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm {}"


class Installed(NamedTuple):
    project: Project
    root: Path
    environ: dict
    summary: list


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROJECTS])
def installed(request, tmp_path_factory):
    for program in ("npm", "make", "cc", "cargo", "git", "apt-get", "curl"):
        require_program(program)
    folder, project = tmp_path_factory.mktemp(request.param).resolve(), PROJECTS[request.param]
    home, root = folder / "home", folder / "home/project"
    root.mkdir(parents=True)
    (home / ".cache").mkdir()
    toolchain = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    path = os.pathsep.join([str(Path(sys.executable).parent), f"{toolchain}/bin", os.environ["PATH"]])
    environ = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "NO_COLOR": "1", "UV_PYTHON_DOWNLOADS": "never"}
    for_registries = {name: value for name, value in os.environ.items() if re.search("(?i)CERT|CA_BUNDLE|_proxy", name)}

    def run(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=root, env=for_registries | environ, capture_output=True, text=True
        )
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout + done.stderr

    run(project.set_up)
    run(f"git init -q && printf '{IGNORED}' >> .gitignore")
    summary = re.findall(project.summary, run(project.suite))
    run(COMMIT.format("first"))
    assert summary
    return Installed(project, root, environ, summary)


def digests(home):
    ours = ("subagent-lsp", ".local")
    files = (path for path in home.rglob("*") if not set(ours) & set(path.relative_to(home).parts[:2]))
    return {path: path.is_file() and hashlib.sha1(path.read_bytes()).digest() for path in files}


@pytest.mark.parametrize("backend", ["overlay", "copy", "none"])
async def test_a_draft_runs_it_as_the_terminal_does(installed, backend, desk: Desk):
    project, desk.root, environ, summary = installed
    search_path(backend)
    desk.environ |= environ | {"UV_OFFLINE": "1"}  # for `none`, which would let it out
    before = digests(desk.root.parent)
    editor = await desk.editor(sandbox_backend=backend)

    steps = (
        write("NOTES", "a\n"),
        bash(project.suite),
        bash(COMMIT.format("draft") + " && echo b >> NOTES && git stash"),
    )
    sound = await work(desk, editor, *steps, verify=project.suite)
    _, suite, git = results(desk)
    assert re.findall(project.summary, suite.partition("\nExit code")[0] + "\n") == summary, suite
    assert "Exit code: 0" in suite and "Exit code: 0" in git and "in the future" not in suite
    assert sound["proposal"]["verification"]["verdict"] == "passed", json.dumps(sound["proposal"])
    assert sound["proposal"]["fileCount"] == 1

    broken = await work(desk, editor, edit(*project.breaking), bash(project.suite), verify=project.suite)
    assert results(desk)[0].startswith("Edited") and "Exit code: 0" not in results(desk)[1]
    assert broken["proposal"]["verification"]["verdict"] == "failed", json.dumps(broken["proposal"])
    assert digests(desk.root.parent) == before
