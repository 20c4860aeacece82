"""The examples of docs/testing.md work as they are written, on an installed wheel."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import require_program

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"
FILE = re.compile(r"^```\w+\n((?:#|//) (\S+)\n.*?)^```", re.MULTILINE | re.DOTALL)  # a block that opens with its name


def test_the_pages_examples_pass_with_the_extra_and_pytest_is_unharmed_without(pip_install, wheel, tmp_path):
    require_program("node")
    project = tmp_path / "project"
    for text, name in [*FILE.findall(PAGE.read_text("utf-8")), ("def test_own():\n    pass\n", "test_own.py")]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, "utf-8")

    def pytest_of(programs, *arguments):
        environ = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        command = [programs / "pytest", "--basetemp", tmp_path / "temporary", *arguments]
        return subprocess.run(command, cwd=project, env=environ, capture_output=True, text=True).stdout

    plain = pip_install(wheel, "pytest")
    assert " 1 passed in " in pytest_of(plain, "-W", "error", "test_own.py")
    assert "needs subagent-lsp with its extra" in pytest_of(plain, "test_client.py")
    whole = pytest_of(pip_install(f"{wheel}[testing]"))
    assert " 3 passed in " in whole, whole
