"""Reads Codex's `.rules` files. They are Starlark, whose syntax is part of Python's; nothing in them is run."""

import ast
import re
import warnings
from typing import Any, cast

from lsp_server.config.faults import Fault
from lsp_server.config.layer import Layer
from lsp_server.config.rules import Rule, RuleDecision, wildcard
from lsp_server.protocol import limits

_STATEMENT = re.compile(r"(?m)^(?=[A-Za-z_])")
_RESTRICTS = re.compile(r"forbid|prompt|deny")
_DECISIONS = {"allow": "allow", "prompt": "prompt", "forbidden": "forbidden", "deny": "forbidden"}


class _Unsupported(Exception):
    pass


def read_rules(layer: Layer, text: str) -> None:
    """A statement that cannot be read spoils no other. If it may restrict, the commands that it may mean ask first."""
    reader, line = _Reader(layer.source), 0
    try:
        parts = [(node.lineno - 1, ast.get_source_segment(text, node) or "", [node]) for node in _parsed(text)]
    except SyntaxError:
        parts = []
        for source in _STATEMENT.split(text):
            parts.append((line, source, []))
            line += source.count("\n")
    for line, source, nodes in parts:
        try:
            reader.run(nodes or _parsed(source))
        except (SyntaxError, _Unsupported, TypeError, RecursionError) as error:
            where = line + (error.lineno or 1) - 1 if isinstance(error, SyntaxError) else line
            message = f"line {where + 1}: {error.msg if isinstance(error, SyntaxError) else error}"
            if _RESTRICTS.search(source if "prefix_rule" in source else text):
                program = re.search(r"""pattern\s*=\s*\[\s*["']([^"']+)["']""", source)
                pattern = wildcard(f"{program[1]} *" if program and source.count("pattern") == 1 else "*")
                reader.rules.append(
                    Rule("prompt", "command", pattern, f"on line {where + 1}", layer.source, "it cannot be read")
                )
                message += "; the commands that it may mean need approval"
            layer.faults.append(Fault((), message, line=where))
    layer.values["rules"] = reader.rules


def _parsed(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


class _Reader:
    def __init__(self, source: str) -> None:
        self.rules: list[Rule] = []
        self._source = source
        self._names: dict[str, Any] = {}
        self._functions: dict[str, ast.FunctionDef] = {}
        self._steps = 0

    def run(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self._count()
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self._names[name] = self._value(value)
                case ast.For(ast.Name(name), items, body):
                    for item in self._value(items):
                        self._names[name] = item
                        self.run(body)
                case ast.Expr(ast.Call(ast.Name("prefix_rule" | "network_rule" as name), given, named)):
                    keywords = {str(each.arg): self._value(each.value) for each in named}
                    add = self._prefix_rule if name == "prefix_rule" else self._network_rule
                    add(*map(self._value, given), **keywords)
                case ast.FunctionDef(name):
                    self._functions[name] = node
                case ast.Expr(ast.Call(ast.Name(name)) as call) if name in self._functions:
                    self._call(self._functions[name], call)
                case ast.Expr(ast.Call(ast.Name("host_executable")) | ast.Constant()):
                    pass  # a restriction holds for a program at any path, and `allow` only for its bare name
                case _:
                    raise _Unsupported("only rules, variables, `for` and `def` are understood")

    def _call(self, function: ast.FunctionDef, call: ast.Call) -> None:
        names, outer = [each.arg for each in function.args.args], self._names
        given = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
        given |= dict(zip(names, call.args, strict=False)) | {str(each.arg): each.value for each in call.keywords}
        if given.keys() != set(names) or len(call.args) > len(names):
            raise _Unsupported(f"these are not the arguments of {function.name}")
        self._names = outer | {name: self._value(value) for name, value in given.items()}
        try:
            self.run(function.body)
        finally:
            self._names = outer

    def _count(self) -> None:
        if (steps := self._steps + 1) > 20 * limits.CONFIG_VALUES:
            raise _Unsupported("the file has too many rules")
        self._steps = steps

    def _value(self, node: ast.expr) -> Any:
        self._count()
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.Name(name) if name in self._names:
                return self._names[name]
            case ast.BinOp(left, ast.Add(), right) if len(total := self._value(left) + self._value(right)) < 10_000:
                return total
            case ast.JoinedStr(parts):
                return "".join(
                    self._value(part.value if isinstance(part, ast.FormattedValue) else part) for part in parts
                )[:10_000]
        raise _Unsupported(f"`{ast.unparse(node):.60}` is not understood")

    def _prefix_rule(self, pattern: Any, decision: str = "allow", justification: str = "", **_examples: Any) -> None:
        if unknown := _examples.keys() - {"match", "not_match"}:
            raise _Unsupported(f"prefix_rule has no argument {min(unknown)}")
        choices = [[each] if isinstance(each, str) else each for each in pattern] if isinstance(pattern, list) else []
        if not choices or not all(each and all(isinstance(word, str) for word in each) for each in choices):
            raise _Unsupported("pattern must be a list of words, or of lists of words")
        source = " ".join(f"(?:{'|'.join(map(re.escape, each))})" for each in choices) + r"(?: |\Z)"
        text = "`" + " ".join("|".join(each) for each in choices) + "`"
        rule = Rule(_decision(decision), "command", source, text, self._source, str(justification), is_of_sandbox=True)
        self.rules.append(rule)

    def _network_rule(self, host: str, protocol: str = "", decision: str = "allow", justification: str = "") -> None:
        self.rules.append(Rule(_decision(decision), "host", wildcard(host), host, self._source, str(justification)))


def _decision(written: str) -> RuleDecision:
    if written not in _DECISIONS:
        raise _Unsupported("decision must be allow, prompt or forbidden")
    return cast(RuleDecision, _DECISIONS[written])
