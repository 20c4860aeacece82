"""Tells how a check failed: before it could start, or in the same way as another run.

Only what is known to vary between equal runs is set aside. Any other difference counts, so a runner that is not known
here can make an old failure look new, but not a new one look old.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from lsp_server.drafts.files import File
from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.visible import without_escapes

_LONGEST_LINE = 2000  # a longer one is compared as it is, which bounds the patterns' work
_TIME = r"(?:\d+m ?)?\d+(?:[.,]\d+)? ?(?:[nuµm]?s|sec|seconds|milliseconds)\b"

# A line that states a value. A time or a count in it may be the very thing that is tested.
_VALUE = re.compile(
    r"^E\s|^\s*(?:[-+<>?] |left\b|right\b)|\w(?:Error|Exception)\b|\s[!=]==?\s|"
    r"(?i:\b(?:assert\w*|expected|actual|received|got|want|wanted)\b|\berror:)"
)
_HEADING = re.compile(r"_+ .+ _+$|(?:FAIL|ERROR): |---- .+ ----$|\s*(?:not ok |--- FAIL: |[●✖] |\d+\) )")
_SECTION = re.compile(r"=+ .+ =+$|failures:$")
_CONTINUATION = re.compile(r"\s|E\s|[-+<>?](?!--)")
_PROGRESS = re.compile(r"(\S+ )?([.FEsxXu]+)(?: +\[ *\d+%\])?")
_TAP_PASS = re.compile(r"(?m)^( *)ok \d+.*\n\1  ---\n(?:\1  .*\n)*?\1  \.\.\.$")
_NODE_FIELDS = re.compile(r"(?m)^( +at .*) \{$")  # an error's fields open on its last frame, which varies
_NO_FAILURE = re.compile(
    r"""(?x)
    \s*(?: ok\s.* | [✓✔√]\s.* | PASS\b.* | ---\ PASS:\ .* | ===\ (?:RUN|PAUSE|CONT)\ .* | \#\ Subtest:\ .* | 1\.\.\d+
      | .*\ \.\.\.\ ok | \S+::.*\ PASSED(?:\ +\[\ *\d+%\])? | \[gw\d+\]\ \[\ *\d+%\]\ PASSED\ .*
      | (?:Compiling|Checking|Finished|Fresh|Blocking)\ .* | [-=_]{20,}
      | (?:at\ )?(?:[\w.<>\ ]+\ \()?node:\w[\w/]*:\d+:\d+\)? | (?:at\ )?(?:new\ )?[\w.]+\ \(<anonymous>\) )?"""
)
_ANYWHERE = [
    (r"(?<= at )0x[0-9a-fA-F]{6,}|(?<=\.\.\.)[ 0-9a-fxt]{4,}(?=>)", "ADDRESS"),
    (r"(?<= id=')\d{9,}(?='>)|(?<=' \()\d+(?=\) panicked)|(?<=^\(node:)\d+|(?<=^==)\d+(?===)|(?<=^\[gw)\d+", "ID"),
    (r"(?<=/)(?:tmp\w{8}|\.tmp\w{6}|tmp\.\w{10}|pytest-\d+|popen-gw\d+|go-build\d+)\b", "TEMPORARY"),
    (r"(?<=/tmp/)(?:cc|rustc|rustdoctest|[\w.-]+-)(?![a-z]{6})[A-Za-z0-9]{6}(?![\w-])", "TEMPORARY"),
    (r"^(\s*not ok) \d+", r"\1"),
    (r"^([\s>]*)\d+ \|", r"\1|"),  # the margin of quoted source
    (r" +\[ *\d+%\]$", ""),
]
_TIMES = [
    (rf"\b(in|after|took) {_TIME}(?: \(\d+:\d\d:\d\d\))?(?=[ =.]*$)", r"\1 TIME"),
    (rf" ?[(\[] *{_TIME}[)\]]$|(?<=\t){_TIME}$", ""),
    (
        r"(?i)^([\s#\u2139]*(?:duration(?:_ms)?|(?:total |elapsed )?time|elapsed|start at|real|user|sys))\b[:=\s]+\d.*",
        r"\1",
    ),
    (r"^(\[?)(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?", r"\1TIME"),
]
_BESIDE_VALUES = [
    *_TIMES,
    (r"\b0x0*[57cf][0-9a-f]{9,11}\b", "ADDRESS"),
    (r"^=+ (.*) =+$", r"= \1 ="),
    (r"(?:, |; | \| )?\b\d+ (?:passed|passing|total)\b", ""),
    (r"^(Ran|running|(?:collecting \.\.\. )?collected) \d+ (?:test|item)s?\b", r"\1"),
    (r"^([#\u2139] (?:tests|suites|pass)) \d+$", r"\1"),
    (r"(?i)^(.*\b(?:random\w*[- ]seed|with seed))[ =:]+\d+", r"\1"),
]
_PLACE = re.compile(r"""(?<![\w.@+/-])([\w.@+/-]+)(: ?|", line |: line |\()(\d{1,9})\b""")
_NO_RUNNER = re.compile(
    r"""(?mx)^(?: g?make(?:\[\d+\])?:\ (?: .*No\ such\ file\ or\ directory | \*\*\*\ .*\ Error\ 12[67]
        | \*\*\*\ No\ rule\ to\ make\ target\ [^,\n]+ | \*\*\*\ No\ targets\ specified.* )
      | .*python[\d.]*:\ (?: No\ module\ named\ \S+ | can't\ open\ file\ .* )
      | (?:ba|da)?sh:\ (?:0:\ )?(?:cannot\ open\ )?\S+\ No\ such\ file.* )\r?$"""
)

Record = tuple[str, ...]


def could_not_start(exit_code: int, output: str) -> bool:
    """A shell exits with 126 or 127 for a program that it cannot run. make, Python and the sandbox only say so."""
    return (
        exit_code in (126, 127) or "Read-only file system" in output or bool(_NO_RUNNER.search(without_escapes(output)))
    )


def same_failure(
    before: str, after: str, old_files: Mapping[str, File | None], new_files: Mapping[str, File | None]
) -> bool:
    """Of two outputs, each with the changed files as its run saw them. A silent failure could be any. Blocks."""
    old = Counter(_records(before, old_files))
    return bool(old) and old == Counter(_records(after, new_files))


def without_times(text: str) -> str:
    return "\n".join(_replaced(line, _TIMES) for line in text.split("\n"))


def _records(output: str, files: Mapping[str, File | None]) -> Iterator[Record]:
    """Each line with those that continue it. Records may come in any order, but a value stays with its test."""
    records: list[list[str]] = []
    heading = ""
    for line in _lines(output, files):
        begins = _HEADING.match(line)
        heading = line if begins else "" if _SECTION.match(line) else heading
        if records and not begins and _CONTINUATION.match(line):
            records[-1].append(line)
        else:
            records.append([line])
        if _VALUE.search(line):
            records[-1].append(heading)
    return map(tuple, records)


def _lines(output: str, files: Mapping[str, File | None]) -> Iterator[str]:
    places, marks = _Places(files), Counter[str]()
    plain = without_escapes(output).replace("\r\n", "\n").split("\n")
    text = _TAP_PASS.sub("", "\n".join(line.rstrip() for line in plain))
    for line in _NODE_FIELDS.sub(r"\1", text).split("\n"):
        if len(line) > _LONGEST_LINE:
            yield line
        elif (progress := _PROGRESS.fullmatch(line)) and (line.endswith("%]") or not progress[1]):
            marks.update(progress[2].replace(".", ""))
        elif not _NO_FAILURE.fullmatch(line):
            line = _replaced(_PLACE.sub(places.named, line), _ANYWHERE)
            yield line if _VALUE.search(line) else _replaced(line, _BESIDE_VALUES)
    yield from (mark * count for mark, count in sorted(marks.items()))


def _replaced(line: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules if len(line) <= _LONGEST_LINE else ():
        line = _compiled(pattern).sub(replacement, line)
    return line


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


class _Places:
    """Names a line of a changed file by its text, which stays when its number shifts."""

    def __init__(self, files: Mapping[str, File | None]) -> None:
        self._files = files
        self._by_name: dict[str, list[str]] = {}
        self._lines: dict[str, list[str]] = {}
        for path in files:
            self._by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def named(self, place: re.Match[str]) -> str:
        given, number = f"/{place[1].removeprefix('./')}", int(place[3])
        paths = self._by_name.get(given.rpartition("/")[2], ())
        fitting = [path for path in paths if given.endswith(f"/{path}") or f"/{path}".endswith(given)]
        if len(fitting) != 1 or not 0 < number <= len(lines := self._lines_of(fitting[0])):
            return place[0]
        text = lines[number - 1]
        return f"{place[1]}{place[2]}#{hash((text, lines[:number].count(text)))}"

    def _lines_of(self, path: str) -> list[str]:
        if path not in self._lines:
            file = self._files[path]
            self._lines[path] = list(bare_lines(split_lines(file.text))) if file else []
        return self._lines[path]
