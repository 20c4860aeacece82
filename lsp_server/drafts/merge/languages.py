"""What the merge knows of a file's language, by its name."""

from pathlib import PurePosixPath

from attrs import frozen


@frozen
class Language:
    grammar: str | None = None  # tree-sitter's module and function
    layout: str = r"\s"  # a pattern for what a formatter may put between tokens
    same_quotes: bool = False  # whether ' and " mean the same
    is_code: bool = False  # without a grammar: unlike in prose, a line belongs to the block that it is indented in

    @property
    def has_blocks(self) -> bool:
        return self.is_code or self.grammar is not None


_COMMA = r"\s|,(?=\s*[)\]}])"
_SCRIPT = rf"{_COMMA}|;(?=[ \t]*\n)"

PYTHON = Language("tree_sitter_python:language", rf"{_COMMA}|\\\n", same_quotes=True)
_BY_SUFFIXES = {
    ".py .pyi": PYTHON,
    ".js .jsx .mjs .cjs": Language("tree_sitter_javascript:language", _SCRIPT, same_quotes=True),
    ".ts .mts .cts": Language("tree_sitter_typescript:language_typescript", _SCRIPT, same_quotes=True),
    ".tsx": Language("tree_sitter_typescript:language_tsx", _SCRIPT, same_quotes=True),
    ".go": Language("tree_sitter_go:language", _COMMA),
    ".rs": Language("tree_sitter_rust:language", _COMMA),
    ".java": Language("tree_sitter_java:language"),
    ".c": Language("tree_sitter_c:language"),
    ".h .cc .cpp .cxx .hh .hpp": Language("tree_sitter_cpp:language"),
    ".json .ipynb": Language("tree_sitter_json:language"),
    ".rb .php .cs .kt .swift .scala .dart .lua .sh .bash .css .scss .tf .yml .yaml": Language(is_code=True),
}
_BY_SUFFIX = {suffix: language for suffixes, language in _BY_SUFFIXES.items() for suffix in suffixes.split()}


def language_of(path: str) -> Language:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower(), Language())
