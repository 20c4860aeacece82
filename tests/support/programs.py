import os
import shutil

import pytest


def missing(reason):
    """Skips the test, or fails it where everything is meant to be installed."""
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")
