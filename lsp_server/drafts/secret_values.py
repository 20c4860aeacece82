"""Tells a secret value from a plain one, by its name, its looks and its place in a URL or a header."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(passwords?|passwd|passphrase|secrets?|token|credentials?|(api|access|private)keys?)"
    r"|(db|pg|ssh|smtp)?pass|pwd|pw|psk|creds|mnemonic|keys?|pat|auth|authorization|salt|pepper|cookie|signature|sig"
)
_PASSWORD_WORD = re.compile("pass|pwd|secret", re.IGNORECASE)
# As the last word of a name, these say that the value is about a secret, or about something else.
_PLAIN_ENDINGS = """
    alg algorithm backend bucket cmd command database days db dir domain email enabled endpoint env expiry file folder
    format header helper home host hostname id issuer length method minutes mode model name path policy port prefix
    project provider region scheme scope seconds sha size sock socket timeout ttl type uri url user username var version
"""
_STOCK_VALUES = """
    admin bar change-me change_me changeit changeme default dev development disabled dummy empty enabled example false
    foo guest lm-studio local localhost mariadb minioadmin mongodb mysql no none null off ollama on optional pass
    passwd password placeholder postgres postgresql prod production pw pwd redis required root secret staging test
    testing todo token true undefined unset user yes
"""
_PLAIN_ENDING, _STOCK = frozenset(_PLAIN_ENDINGS.split()), frozenset(_STOCK_VALUES.split())
_PLACEHOLDER = re.compile(
    r"\$[A-Z_]+|[$#]?\{.*\}|\$\(.*|`.*|<.*>|%s|%\(\w+\)s|%\w+%"
    r"|[x*.…-]+|[01]|(?i:your[-_ ].*)|-----.*-----"
)
_LIKE_A_NAME = re.compile(r"\$[a-z_]+|[A-Z]+(_[A-Z]+)+")  # in code it stands for a value; in a .env it may be one
_ASKS_FOR_A_VALUE = re.compile(r"(?i)(change|replace|fill|insert|set|not|to)_.*|.*_(here|me)")
_PATH = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\][\w ./\\-]*")
_PATH_OR_NOTHING = re.compile(r"(?!//)((~|\.{0,2}|[A-Za-z]:)[/\\].*)?")
_URL = re.compile(r"[A-Za-z][\w+.:-]*://")
_LOGIN = re.compile(r"[^/]*//(?P<user>[^:/@]*):(?P<password>(?!\d+/).+)@[^@]*")
_DSN_NAME = re.compile(r"(?i)dsn|conn|database|db|ur[il]")
_DSN = re.compile(r"(?!mailto:|sips?:|npm:)[\w.-]+[:/](?P<password>\S{1,200})@(?!sha\d+:)[\w(\[/]\S*")  # with no scheme

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,100})[\"']?[ \t]*"
_QUOTED = r"\"(?:\\.|[^\"\\])*+\"|'[^']*'"
_TO_END_OF_WORD = re.compile(rf"{_NAME}[=:](?!//)[ \t]*(?P<value>{_QUOTED}|[^\s;&,{{\[]+)")
_TO_END_OF_LINE = re.compile(rf"{_NAME}(=|:(?!//|[ \t]*[{{\[]))[ \t]*(?P<value>{_QUOTED}|.+)")
_ELEMENT = re.compile(r"<([\w.-]{1,100})>([^<>\n]+)</\1>")
_WITHOUT_A_NAME = re.compile(
    r"(?:^|\s)password[ \t]+(\S+)|^[^:\s]+:(?:\d+|\*):[^:\s]+:[^:\s]+:(.+)",  # .netrc, .pgpass
    re.MULTILINE,
)
_BARE_LINE = re.compile(r"^[ \t]*([\w+/=-]{16,})[ \t]*$", re.MULTILINE)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN [A-Z ]*(CERTIFICATE|PUBLIC KEY|PARAMETERS)[A-Z ]*-----[^-]*")

_URL_PASSWORD = re.compile(r"://[\w.%+~@-]{0,200}:([^\s/\"'`<>\[\]\\]{1,500})(?:@(?=[\w\[${%])|(?=\n?\[?…))")
_DSN_PASSWORD = re.compile(r"(?<![\w.-])[\w.-]{1,100}:([^\s\"'`<>]{1,200})@(?:tcp[46]?|unix)\(")
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}")
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# A line of it may follow a path or a line number, or lie in a string.
_KEY_LINE = re.compile(
    r"(?m)(?:(?<=\\n)|(?<![\w\\/+]))[A-Za-z0-9+/]{2,}+={0,2}(?=\\[rn]|[\"' ]|\r?$|-----)|-----(?:END|BEGIN) "
)
_FULL_KEY_LINE, _BETWEEN_KEY_LINES = 40, 300  # characters
_IF_GENERATED = {
    "token": re.compile(r"://([\w.%+~-]{12,500})(?::[\w-]{0,20})?@"),
    "key": re.compile(r"(?<![\w-])((?:gh[opsur]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abps]-|AKIA)[\w-]{16,})"),
    "authorization": re.compile(r"(?i:authorization)[\"']?[:=] ?[\"']?(?i:basic|bearer|token) ([\w+/=.~-]{8,})"),
}
_VARIABLE = re.compile(r"(?<!\w)([A-Z][A-Z0-9_]{1,80})=[\"']?([\w+/=.~-]{8,})")


class Secret(NamedTuple):
    name: str
    value: str  # never spans lines
    anywhere: bool = True  # else it could be an ordinary word, and counts only beside its name


class SecretSpan(NamedTuple):
    start: int
    end: int
    name: str


def evident_in(text: str) -> Iterator[SecretSpan]:
    """Secrets that show what they are, whether or not we know them: an old key in a diff, a password in a URL."""
    for match in _URL_PASSWORD.finditer(text):
        if not _is_plain(match[1]) and (match[0].endswith("@") or not match[1].isdigit()):
            yield SecretSpan(*match.span(1), "password")
    yield from (
        SecretSpan(*match.span(1), "password") for match in _DSN_PASSWORD.finditer(text) if not _is_plain(match[1])
    )
    yield from (SecretSpan(*match.span(), "token") for match in _JWT.finditer(text))
    for match in _KEY_BEGINS.finditer(text):
        yield from _key_lines(text, match.end())
    for name, pattern in _IF_GENERATED.items():
        yield from (SecretSpan(*match.span(1), name) for match in pattern.finditer(text) if _looks_generated(match[1]))
    for match in _VARIABLE.finditer(text):
        if names_a_secret(match[1]) and _looks_generated(match[2]) and not _is_plain(match[2]):
            yield SecretSpan(*match.span(2), match[1])


def in_variables(variables: Iterable[tuple[str, str]]) -> frozenset[Secret]:
    """Of an environment, a table of headers or the like. Commit ids abound there, so looks alone do not count."""
    return _secrets(list(variables), by_looks=False)


def in_settings(text: str) -> frozenset[Secret]:
    """Of a file that may hold a secret among much else, such as `.bashrc` or git's config."""
    return _secrets([*_assignments(_TO_END_OF_WORD, text), *_ELEMENT.findall(text), *_evident(text)], by_looks=False)


def in_secret_file(text: str) -> frozenset[Secret]:
    """Reads dotenv, INI, TOML, YAML, JSON and PEM alike, since a file that is being typed follows no grammar."""
    text = _PUBLIC_BLOCK.sub("", text)
    pairs = [*_assignments(_TO_END_OF_LINE, text), *_assignments(_TO_END_OF_WORD, text), *_evident(text)]
    pairs += [("password", netrc or pgpass) for netrc, pgpass in _WITHOUT_A_NAME.findall(text)]
    pairs += [("key", line) for line in _BARE_LINE.findall(text) if _looks_generated(line)]
    return _secrets(pairs, by_looks=True)


def spellings(value: str) -> set[str]:
    """As programs print it: plain, in JSON, in a Python or shell string, and in a URL."""
    escaped = json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)
    in_url = quote(value, safe="", errors="replace")
    return {value, in_url, value.replace("'", r"'\''"), *(each[1:-1] for each in escaped)}


def is_word_like(value: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z _.-]+", value)) and not _looks_generated(value)


def _key_lines(text: str, start: int) -> Iterator[SecretSpan]:
    """Line by line, so that what is around them stays. Code that only mentions the heading has none."""
    follows_full_line = False
    for match in _KEY_LINE.finditer(text, start):
        if match[0].startswith("-") or match.start() - start > _BETWEEN_KEY_LINES:
            return
        is_full = len(match[0]) >= _FULL_KEY_LINE
        if is_full or (follows_full_line and len(match[0]) % 4 == 0 and not match[0].isdigit()):
            yield SecretSpan(*match.span(), "private_key")
            start, follows_full_line = match.end(), is_full


def _evident(text: str) -> Iterator[tuple[str, str]]:
    return ((span.name, text[span.start : span.end]) for span in evident_in(text))


def _assignments(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    for match in pattern.finditer(text):
        name, value = match["name"], match["value"]
        if len(value) < 2 or value[0] not in "\"'" or value[-1] != value[0]:
            yield name, re.split(r"\s#", value)[0].strip().lstrip("\"'")
            continue
        yield name, value[1:-1]
        if value[0] == '"' and "\\" in value:
            with suppress(ValueError):
                yield name, json.loads(value, strict=False)


def _secrets(pairs: list[tuple[str, str]], *, by_looks: bool) -> frozenset[Secret]:
    # Where the password is also the database's name, masking it everywhere would blot out the name.
    public = {value for name, value in pairs if _has_plain_ending(name) and not _looks_generated(value)}
    found, names = set(), {name for name, _ in pairs}
    for name, value in pairs:
        for label, part in _secret_parts(name, value.strip(), by_looks):
            for line in map(str.strip, re.split(r"[\r\n]|(?<=-)\\n|\\n(?=[\w+/=-]{16})", part)):
                if line and (not _is_plain(line) or (by_looks and _only_looks_like_a_name(line, names))):
                    found.add(Secret(label, line, line not in public and _is_distinct(label, line)))
    return frozenset(found)


def _secret_parts(name: str, value: str, by_looks: bool) -> Iterator[tuple[str, str]]:
    if _URL.match(value):
        if login := _LOGIN.fullmatch(value):
            yield from ((name, each) for each in (login["password"], unquote(login["password"])))
            if not _is_plain(login["password"]):
                yield name, b64encode(unquote(f"{login['user']}:{login['password']}").encode(errors="replace")).decode()
        if by_looks or "hook" in name.lower():
            steps = value.partition("?")[0].split("/")[3:]
            yield from ((name, step) for step in steps if len(step) >= 16 and _looks_generated(step))
    elif _DSN_NAME.search(name) and not names_a_secret(name) and (login := _DSN.fullmatch(value)):
        yield name, login["password"]
    elif names_a_secret(name) or (by_looks and not _has_plain_ending(name) and _is_one_generated_word(value)):
        yield name, re.sub(r"(?i)^(bearer|basic|token) ", "", value)
    # A connection string, a query, a command line or JSON within the value.
    yield from ((inner, part) for inner, part in _assignments(_TO_END_OF_WORD, value) if names_a_secret(inner))
    yield from ((name, part) for _, part in _evident(value))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _has_plain_ending(name: str) -> bool:
    return name in ("PWD", "OLDPWD") or not _PLAIN_ENDING.isdisjoint(_words(name)[-1:])


def names_a_secret(name: str) -> bool:
    words = _words(name)
    return any(map(_SECRET_WORD.fullmatch, words)) and "public" not in words and not _has_plain_ending(name)


def _is_plain(value: str) -> bool:
    is_path = _PATH.fullmatch(value) and ("." in value or not _looks_generated(value))
    return bool(value.lower() in _STOCK or _PLACEHOLDER.fullmatch(value) or _LIKE_A_NAME.fullmatch(value) or is_path)


def _only_looks_like_a_name(value: str, names: set[str]) -> bool:
    """It is no name of the same file, no secret's name, and no request to fill one in."""
    word = value.removeprefix("$")
    if not _LIKE_A_NAME.fullmatch(value) or word in names or _SECRET_WORD.fullmatch("".join(_words(word)[-1:])):
        return False
    return not (word.lower() in _STOCK or _PLACEHOLDER.fullmatch(word) or _ASKS_FOR_A_VALUE.fullmatch(word))


def _is_distinct(name: str, value: str) -> bool:
    """Whether it is unlikely to turn up in a text for any other reason."""
    if is_word_like(value) or value.isdecimal():
        return len(value) >= (8 if _PASSWORD_WORD.search(name) else 12)
    return len(value) >= 6


def _is_one_generated_word(value: str) -> bool:
    return len(value.split()) == 1 and _looks_generated(value)


def has_generated_word(value: str) -> bool:
    """Outside of paths, where hashes are common."""
    return _looks_generated(value) and not all(map(_PATH_OR_NOTHING.fullmatch, value.split(os.pathsep)))


def _looks_generated(value: str) -> bool:
    """Some stretch of it switches between letters and digits, or between cases, more often than words do."""
    for run in re.findall(r"[A-Za-z0-9]{8,}", value):
        if len(re.findall(r"\d+|\D+", run)) >= 4 or len(re.findall(r"[a-z][A-Z]", run)) >= max(3, len(run) / 6):
            return True
    return False
