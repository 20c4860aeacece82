"""The language servers that need no settings."""

from pathlib import Path
from typing import Any, Literal

from attrs import Factory, frozen

# How to get an answer that is surely about the latest text. `standard` goes by what the server announces.
Dialect = Literal["standard", "ty", "tsserver", "cargo"]


@frozen
class Preset:
    command: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    language: str | None = None  # of the presets for one language, only one is used
    dialect: Dialect = "standard"
    runs_project_code: bool = True  # such as a build script, a plugin or the environment's interpreter
    initialization_options: dict[str, Any] = Factory(dict)
    settings: dict[str, Any] = Factory(dict)


def _ending_in(suffixes: str) -> tuple[str, ...]:
    return tuple(f"**/*.{suffix}" for suffix in suffixes.split())


_RUST = {"checkOnSave": False, "cachePriming": {"enable": False}, "diagnostics": {"enable": False}}
_PYTHON = _ending_in("py pyi")

PRESETS = {
    "ty": Preset(("ty", "server"), _PYTHON, "python", dialect="ty", runs_project_code=False),
    "basedpyright": Preset(("basedpyright-langserver", "--stdio"), _PYTHON, "python"),
    "pyright": Preset(("pyright-langserver", "--stdio"), _PYTHON, "python"),
    "typescript-language-server": Preset(
        ("typescript-language-server", "--stdio"),
        _ending_in("ts tsx mts cts js jsx mjs cjs"),
        dialect="tsserver",
        # The second, syntax-only server would answer for one file alone while the project loads.
        initialization_options={"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
    ),
    "rust-analyzer": Preset(
        ("rust-analyzer",),
        _ending_in("rs"),
        dialect="cargo",
        settings={"rust-analyzer": _RUST},
        initialization_options=_RUST,
    ),
    "gopls": Preset(("gopls",), _ending_in("go"), initialization_options={"pullDiagnostics": True}),
    "clangd": Preset(("clangd",), _ending_in("c h cc cpp cxx hh hpp hxx")),
}

_LANGUAGE_IDS = {
    "python": "py pyi",
    "typescript": "ts mts cts",
    "typescriptreact": "tsx",
    "javascript": "js mjs cjs",
    "javascriptreact": "jsx",
    "rust": "rs",
    "c": "c h",
    "cpp": "cc cpp cxx hh hpp hxx",
    "csharp": "cs",
    "ruby": "rb",
    "kotlin": "kt kts",
    "haskell": "hs",
    "elixir": "ex exs",
    "ocaml": "ml mli",
    "shellscript": "sh bash",
    "markdown": "md",
    "yaml": "yml",
}


def language_id(path: str) -> str:
    """For most other languages, it is the suffix."""
    suffix = path.rpartition(".")[2]
    return next((name for name, suffixes in _LANGUAGE_IDS.items() if suffix in suffixes.split()), suffix)


def variables(temporary: Path) -> dict[str, str]:
    """Toolchains download nothing, and build outside the read-only workspace and home folder."""
    return {
        "CARGO_NET_OFFLINE": "true",
        "CARGO_TARGET_DIR": str(temporary / "target"),
        "RUSTUP_AUTO_INSTALL": "0",
        "GOCACHE": str(temporary / "go-build"),
        "GOPLSCACHE": str(temporary / "gopls"),
        "GOPROXY": "off",
        "UV_OFFLINE": "1",
    }
