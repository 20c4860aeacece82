"""Installs the working tree as a user would: with pip, unpinned, into a new environment outside the checkout.

The git URL goes to the running Python. So does the wheel, unless INSTALL_PYTHONS names others (separated as in PATH).
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require_program

CHECKOUT = Path(__file__).parents[2]
PYTHONS = (os.environ.get("INSTALL_PYTHONS") or sys.executable).split(os.pathsep)
INSTALLS = [
    pytest.param((kind, python), id=(name := f"{kind}-{Path(python).name}"), marks=pytest.mark.xdist_group(name))
    for kind, python in [("git", sys.executable), *(("wheel", python) for python in PYTHONS)]
]


def run(*command, cwd):
    """pip needs the user's index and certificates, but nothing may lead back to the checkout."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}
    done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    git, folder = require_program("git"), tmp_path_factory.mktemp("repository")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    alone = {"HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Snapshot"]):
        subprocess.run([git, *step], cwd=folder, env=alone, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from the source archive, so that is tested too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="session", params=INSTALLS)
def installed(request, repository, tmp_path_factory):
    """The new environment's folder of programs."""
    (kind, name), folder = request.param, tmp_path_factory.mktemp("environment")
    python = os.path.abspath(require_program(name))  # noqa: PTH100 (a link into an environment must stay one)
    source = request.getfixturevalue("wheel") if kind == "wheel" else f"git+{repository.as_uri()}"
    run(python, "-m", "venv", folder, cwd=folder)
    run(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", source, cwd=folder)
    yield folder / "bin"
    shutil.rmtree(folder)


@pytest.fixture
def pip_install(tmp_path):
    """Installs into an environment of the test's own, and gives its folder of programs."""
    folder = tmp_path / "environment"
    run(sys.executable, "-m", "venv", folder, cwd=tmp_path)

    def install(*wanted):
        run(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", *wanted, cwd=folder)
        return folder / "bin"

    yield install
    shutil.rmtree(folder)
