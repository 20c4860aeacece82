from pathlib import Path

import pytest

from scripts.generate_protocol import END_MARKER, START_MARKER, generated_files, page, typescript

GENERATED = generated_files(Path(__file__).parents[2])


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_file_is_current(path):
    assert path.read_text("utf-8") == GENERATED[path], "run: python -m scripts.generate_protocol"


@pytest.mark.parametrize(
    "expected",
    [
        "  parentId: string | null;\n",
        "  maxRounds?: number;\n",
        "  states?: AgentStatus[];\n",
        '  mode?: "all" | "any";\n',
        "  arguments?: Record<string, unknown>;\n",
        "export interface SpawnParams {\n  prompt: string;\n  /** `default` if left out. */\n  role?: string;\n",
        '  "agent/stop": { params: IdParams; result: Agent };\n',
        '  "agent/event": AgentEvent;\n',
    ],
)
def test_typescript_spelling(expected):
    assert expected in typescript()


def test_page_keeps_what_is_outside_the_markers():
    written = page(f"before\n{START_MARKER}\noutdated\n{END_MARKER}\nafter\n")
    assert written.startswith("before\n") and written.endswith("\nafter\n")
    assert "outdated" not in written
    assert "| `parentId` | `string \\| null` |" in written
