"""Finds the slips that may have been meant to choose a provider. They are never read as meant: they stop agents."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from lsp_server.config.faults import Fault, Key, dotted
from lsp_server.config.naming import About, Doubt
from lsp_server.config.settings import BUILT_IN_PROVIDERS, VENDORS
from lsp_server.config.spelling import fold, near_word, same_word
from lsp_server.config.toml import Table

Meaning = Literal["provider", "providers", "model", "models", "local_model", "address", "profile", "profiles"]

_SPELLINGS: dict[Meaning, str] = {
    "provider": "model_provider provider default_provider llm_provider api_provider model_provider_id",
    "providers": "model_providers providers provider_accounts",
    "model": "model default_model model_name",
    "models": "models",
    "local_model": "local_model",
    "address": "openai_base_url base_url api_base api_base_url api_url endpoint openai_api_base openai_url "
    "anthropic_base_url ollama_base_url ollama_url ollama_host",
    "profile": "profile default_profile",
    "profiles": "profiles",
}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
_OTHER_WORDS = ("mode", "modes", "oss_provider", "name", "description")
_FREE_TABLES = ("profiles", "env", "set", "http_headers", "env_http_headers", "query_params")
_TABLES_WITHOUT_MODELS = ("model_providers", "mcp_servers", "projects", "agents", "skills", "sandbox_workspace_write")
_ADDRESS_WORDS = re.compile("url|uri|base|host|endpoint|address|server")

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_VALUE = rf"[ \t{_QUOTES}]*+([^\s,{_QUOTES}]{{0,200}})"
_AFTER_KEY = rf"(?:[ \t]*+[=:\uff1a\]]|(?=[ \t]++\S++[ \t]*+$)|(?=[ \t]*+[{_QUOTES}]))"  # or the `=` is missing
_LINE = re.compile(rf"^[ \t\[{{{_QUOTES}]*+([\w.-]{{1,80}}+)[{_QUOTES}]?{_AFTER_KEY}{_VALUE}", re.MULTILINE)
_ANYWHERE = re.compile(rf"(?<![\w.-])([\w.-]{{1,80}}+)(?:[{_QUOTES}]?[ \t]*+=|[{_QUOTES}]:){_VALUE}")
_MOST_PAIRS = 20_000


def meaning_of(key: str) -> Meaning | None:
    if same_word(key, _OTHER_WORDS):
        return None
    word = same_word(key, _MEANINGS) or near_word(key, _MEANINGS)
    return _MEANINGS[word] if word else None


def in_text(source: str, text: str | None, why: str) -> list[Doubt]:
    """For a file that is not used. `text` is None if it could not be read at all."""
    if text is None:
        return [Doubt(source, why), Doubt(source, why, "address")]
    text = re.sub(r"(?m)^[ \t]*+#.*", "", text.replace("\u00a0", " ").replace("\0", ""))
    pairs = dict.fromkeys([*_LINE.findall(text), *_ANYWHERE.findall(text)])
    if len(pairs) > _MOST_PAIRS:
        return in_text(source, None, why)
    doubts = []
    for key, value in pairs:
        meanings = set(map(meaning_of, key.split(".")))
        if meanings & {"providers", "address"}:
            doubts += in_text(source, None, why)
        elif "provider" in meanings or _is_private(key, value):
            doubts.append(Doubt(source, why, provider=value or None))
        elif meanings == {"model"}:
            doubts.append(Doubt(source, why, model=value or None))
        elif meanings - {None} or key == "config_file":
            doubts.append(Doubt(source, why))
    return list(dict.fromkeys(doubts))


def in_header(source: str, unknown: list[str]) -> tuple[Doubt, ...]:
    """For the `key: value` lines of a Markdown role's header whose keys its format lacks."""
    why = "unknown key; a role chooses with model and model_provider"
    keyed = ((line.partition(":")[0], line) for line in unknown)
    meant = ((key, line) for key, line in keyed if meaning_of(key) in ("provider", "model", "address"))
    return tuple(doubt for key, line in meant for doubt in in_text(source, line, f"{key}: {why}"))


def lacks_address(entry: Table) -> bool:
    """Whether a provider's table holds an address, or a try at one, under another key than `base_url`."""
    return any(
        _ADDRESS_WORDS.search(fold(key)) or near_word(key, ["base_url"]) or str(value).startswith("http")
        for key, value in entry.items()
        if isinstance(value, str | list)
    )


def lacks_provider(entry: Table) -> bool:
    """Likewise for a model's table and its `provider`."""
    return any(
        meaning_of(key) in ("provider", "providers", "address")
        or near_word(key, ["account"])
        or _is_private(key, value)
        for key, value in entry.items()
        if value is not None
    )


def _is_private(key: str, value: object) -> bool:
    is_private = isinstance(value, str) and same_word(value, ["ollama", "lmstudio"]) is not None
    return is_private and not same_word(key, (*_OTHER_WORDS, "model"))


class ProviderTypos:
    """Compares a table in Codex's spelling with the values that were read from it."""

    def __init__(self, source: str, raw: Table, values: Table, faults: list[Fault]) -> None:
        self._source, self._raw, self._values, self._faults = source, raw, values, faults

    def find(self, written: Table, roles: Table) -> list[Doubt]:
        """`written` is the table before its keys were respelled, and `roles` are the roles that it declares."""
        doubts = [doubt for key, value in self._raw.items() for doubt in self._top_level(key, value)]
        for key, value in written.items():
            name = same_word(key, ["model", "model_provider", "openai_base_url"])
            if name and value and value != self._raw.get(name):
                doubts.append(self._doubt((key,), f"{name} is set twice, to different values"))
        agents = self._raw.get("agents")
        undeclared = {key: agents[key] for key in agents if key not in roles} if isinstance(agents, dict) else None
        return [*doubts, *self._misplaced(self._raw | {"agents": undeclared})]

    def _top_level(self, key: str, value: Any) -> Iterator[Doubt]:
        if value in (None, "", [], {}) or (key in self._values and key not in ("model_providers", "models")):
            return
        text = value.strip() if isinstance(value, str) else None
        name = key.rpartition(".")[2]
        meaning = meaning_of(name) or ("provider" if _is_private(name, value) else None)
        unknown = "unknown key; did you mean {}?".format
        if meaning in ("provider", "providers") and isinstance(value, dict):
            yield from self._providers(key, value)
        elif meaning in ("model", "models") and isinstance(value, dict):
            yield from self._models(key, value)
        elif meaning in ("provider", "providers") and text != "":
            yield self._doubt((key,), unknown("model_provider"), provider=text)
        elif meaning in ("model", "models") and text != "" and "model_provider" not in self._values:
            yield self._doubt((key,), unknown("model"), model=text)
        elif meaning == "local_model" and text != "":
            yield self._doubt((key,), unknown("local_model"), "guess")
        elif meaning == "address" and not (key == "openai_base_url" and self._has_address("openai")):
            yield from self._no_address((key,), "unknown key; an address belongs in model_providers.<id>.base_url")
        elif meaning == "profile" or (meaning == "profiles" and text):
            yield from self._profile(key, text)

    def _providers(self, key: str, table: Table) -> Iterator[Doubt]:
        if key != "model_providers":
            why = "unknown key; did you mean model_providers?"
            yield self._doubt((key,), why, "guess" if all(isinstance(v, dict) for v in table.values()) else "choice")
            yield from (self._doubt((key,), why, "address", subject=name) for name in table)
            return
        for name, entry in table.items():
            if self._has_address(name):
                meant = None if name in BUILT_IN_PROVIDERS else near_word(name, VENDORS)
                if meant and self._values.get("model_provider") == meant and not self._has_address(meant):
                    yield self._doubt((key, name), f"is not used; did you mean {meant}?", "address", subject=meant)
            elif not isinstance(entry, dict):
                yield from self._no_address((key, name), "expected a table", name)
            elif lacks_address(entry) or "base_url" in entry:
                yield from self._no_address((key, name), "has no usable base_url", name)

    def _models(self, key: str, table: Table) -> Iterator[Doubt]:
        for name, entry in table.items():
            read = self._values.get("models", {}).get(name) if key == "models" else None
            if entry is not None and (read is None or ("provider" not in read and lacks_provider(entry or {}))):
                why = "has no usable provider" if key == "models" else "is not read; did you mean models?"
                yield self._doubt((key, name), why, "model", subject=name)
                if read is None:
                    yield self._doubt((key, name), why, "guess" if isinstance(entry, dict) else "choice")

    def _profile(self, key: str, name: str | None) -> Iterator[Doubt]:
        """A profile that takes effect is gone from the table by now."""
        profiles = self._raw.get("profiles")
        table = profiles.get(name) if isinstance(profiles, dict) else None
        if not isinstance(table, dict):
            yield self._doubt((key,), f"this file has no [profiles.{name or '<name>':.60}]")
        elif any(meaning_of(each) for each in table):
            why = "is not used: only `profile`, at the top of a personal config, selects a profile"
            provider, model = (table.get(each) for each in ("model_provider", "model"))
            yield self._doubt((key,), why, provider=provider, model=None if provider or not model else str(model))

    def _misplaced(self, raw: Table) -> Iterator[Doubt]:
        """TOML gives a key that follows a table's header to that table, and JSON is easily nested once too often."""
        waiting: list[tuple[Key, Any]] = [((key,), value) for key, value in raw.items() if isinstance(value, dict)]
        why = "ignored here; it belongs at the top level, above the file's first [table]"
        profiles = raw.get("profiles")
        while waiting:
            key, value = waiting.pop()
            name = str(key[-1])
            if isinstance(value, list):
                waiting.extend(((*key, index), item) for index, item in enumerate(value) if isinstance(item, dict))
            elif isinstance(value, dict):
                if name not in _FREE_TABLES or (key[0] == "model_providers" and len(key) == 2):
                    waiting.extend(((*key, each), item) for each, item in value.items())
                elif key[0] != "profiles":  # variables and headers have such names too, but seldom in our spelling
                    waiting.extend(((*key, each), value[each]) for each in value if each == "model_provider")
            elif not (isinstance(value, str) and value):
                continue
            elif near_word(name, ["model_provider"]) and not (key[0] == "models" and self._lacks_one(key[1])):
                yield self._doubt(key, why, provider=value)
            elif near_word(name, ["openai_base_url"]):
                yield from self._no_address(key, why, "openai")
            elif name == "local_model":
                yield self._doubt(key, why, "guess")
            elif name == "profile" and isinstance(profiles, dict) and value in profiles:
                yield self._doubt(key, why)
            elif name == "model" and key[0] in _TABLES_WITHOUT_MODELS and "model_provider" not in self._values:
                yield self._doubt(key, why, model=value)

    def _lacks_one(self, model: str | int) -> bool:
        """Then a `model_provider` in that model's table may also be meant for it alone."""
        return "provider" not in self._values.get("models", {}).get(model, ()) and "model_provider" in self._values

    def _has_address(self, provider: str) -> bool:
        return "base_url" in self._values.get("model_providers", {}).get(provider, ())

    def _no_address(self, key: Key, why: str, provider: str | None = None) -> Iterator[Doubt]:
        yield self._doubt(key, why, "guess")
        yield from (self._doubt(key, why, "address", subject=each) for each in ([provider] if provider else VENDORS))

    def _doubt(self, key: Key, why: str, about: About = "choice", **meant: Any) -> Doubt:
        """In the words of the fault that the key already has, if any. Otherwise it gets one, for the open file."""
        fault = next((each for each in self._faults if each.key[: len(key)] == key), None)
        if fault is None:
            self._faults.append(fault := Fault(key, why, "hint"))
        return Doubt(self._source, f"{dotted(fault.key)}: {fault.message}", about, **meant)
