"""A patch lands where it was meant, or not at all."""

import pytest

from lsp_server.tools.arguments import respelled, usual_call
from lsp_server.tools.files.apply_patch import APPLY_PATCH
from lsp_server.tools.tool import ToolError
from tests.support.tool_context import Context

THREE = "def f():\n    x = 1\ndef g():\n    x = 1\ndef h():\n    x = 1\n"
CLASSES = "class A:\n    def run(s):\n        a\n        b\nclass B:\n    def run(s):\n        a\n        b\n"
SET = "-    x = 1\n+    x = 2"


async def patched(tmp_path, text, body):
    context = Context(tmp_path / "project")
    context.write("a", text)
    await APPLY_PATCH.run(context, {"input": f"*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch"})
    return context.changed()["a"].decode()


@pytest.mark.parametrize(
    ("text", "body", "expected"),
    [
        (THREE, f"@@ def g():\n{SET}", THREE.replace("1\ndef h", "2\ndef h")),
        (THREE.replace("1\ndef g", "1 \ndef g"), f"@@ def f():\n{SET}", THREE.replace("1\ndef g", "2\ndef g")),
        (THREE, f"@@ -4,1 +4,1 @@\n{SET}", THREE.replace("1\ndef h", "2\ndef h")),
        (THREE, f"@@\n{SET}\n*** End of File", THREE[:-2] + "2\n"),
        (
            CLASSES,
            "@@ class A:\n@@     def run(s):\n-        a\n+        c\n"
            "@@ class A:\n@@     def run(s):\n-        b\n+        d",
            CLASSES.replace("a\n        b", "c\n        d", 1),
        ),
        (
            "def get_all():\n    x = 1\ndef get():\n    x = 1\n",
            f"@@ def get\n{SET}",
            "def get_all():\n    x = 1\ndef get():\n    x = 2\n",
        ),
        ("a\nb\n\nc\n", "@@ -1,0 +2,1 @@\n+new\n", "a\nnew\nb\n\nc\n"),
        (
            "int f()\n{\n    x = 1\n}\nint g()\n{\n    x = 1\n}\n",
            f"@@ int f()\n{SET}",
            "int f()\n{\n    x = 2\n}\nint g()\n{\n    x = 1\n}\n",
        ),
        ("a \u2014 b\nc", "@@\n a - b\n-c\n\\ No newline at end of file\n+d", "a \u2014 b\nd"),
    ],
)
async def test_it_lands_in_its_place(tmp_path, text, body, expected):
    assert await patched(tmp_path, text, body) == expected


@pytest.mark.parametrize(
    ("text", "body"),
    [
        (THREE, f"@@ def g():\n{SET}\n@@ def f():\n{SET}"),
        (THREE, f"@@\n-def f():\n+def e():\n@@\n{SET}"),
        ("def f():\n    y\ndef g():\n    x = 1\n", f"@@ def f():\n{SET}"),
        ("if a:\n        x = 1\n", f"@@\n{SET}"),
        ("    x = 1\nlast\n", f"@@\n{SET}\n*** End of File"),
    ],
)
async def test_one_that_could_land_wrongly_is_refused(tmp_path, text, body):
    with pytest.raises(ToolError, match="Nothing was changed"):
        await patched(tmp_path, text, body)


def test_a_patch_sent_to_the_shell_is_a_patch():
    name, arguments = usual_call("shell", {"command": ["bash", "-lc", "apply_patch <<'EOF'\nPATCH\nEOF\n"]})
    assert name == "apply_patch" and "PATCH" in respelled(APPLY_PATCH, arguments)[0]["input"]
    assert usual_call("shell", {"command": "apply_patch <<EOF\nP\nEOF\nmake"})[0] == "bash"
