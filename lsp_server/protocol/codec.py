"""JSON to attrs classes and back, with camelCase names and no coercion."""

from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
import cattrs.cols
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from lsp_server.protocol.errors import BadParams

T = TypeVar("T")

_JSON_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class Mismatch(ValueError):
    """A value of the wrong type, described in words for whoever sent it."""


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise Mismatch(f"expected {_JSON_NAMES[kinds[0]]}, got {_JSON_NAMES.get(type(value), type(value).__name__)}")
    return value


def _generic(origin: object) -> Callable[[Any], bool]:
    def matches(kind: Any) -> bool:
        found: object = get_origin(kind)
        return found is origin

    return matches


def _is_count_or_list(kind: Any) -> bool:
    return get_origin(kind) is UnionType and [get_origin(each) or each for each in get_args(kind)[:2]] == [int, tuple]


def _one_of(value: Any, literal: Any) -> Any:
    if value not in get_args(literal):
        raise Mismatch(f"expected one of {', '.join(map(str, get_args(literal)))}, got {value!r:.80}")
    return value


def strict_converter(*, rename: Callable[[str], str] = str, forbid_extra_keys: bool = False) -> cattrs.Converter:
    """A converter that refuses what cattrs would coerce, such as null for a string or a string for a list."""
    converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
    for kind in (str, int, bool):
        converter.register_structure_hook(kind, _expect)
    converter.register_structure_hook(float, lambda value, _: _expect(value, float, int))
    converter.register_structure_hook_func(_generic(Literal), _one_of)

    def checked(hook: Callable[[Any, Any], Any], *kinds: type) -> Callable[[Any, Any], Any]:
        return lambda value, target: hook(_expect(value, *kinds), target)

    def count_or_list(value: Any, kind: Any) -> Any:
        return converter.structure(value, get_args(kind)[1]) if type(value) is list else _expect(value, int, type(None))

    def overrides(cls: type) -> dict[str, Any]:
        return {
            field.name: override(rename=rename(field.name), omit_if_default=field.default is None)
            for field in attrs.fields(cls)
        }

    converter.register_structure_hook_factory(
        _generic(tuple),
        lambda kind: checked(cattrs.cols.homogenous_tuple_structure_factory(kind, converter), list, tuple),
    )
    converter.register_structure_hook_factory(
        _generic(dict),
        lambda kind: checked(cattrs.cols.mapping_structure_factory(kind, converter), dict),
    )
    converter.register_structure_hook_factory(
        attrs.has,
        lambda cls: checked(
            make_dict_structure_fn(cls, converter, _cattrs_forbid_extra_keys=forbid_extra_keys, **overrides(cls)), dict
        ),
    )
    converter.register_unstructure_hook_factory(
        attrs.has, lambda cls: make_dict_unstructure_fn(cls, converter, **overrides(cls))
    )
    converter.register_structure_hook_func(_is_count_or_list, count_or_list)
    return converter


def explain(error: Exception, root: str = "", rename: Callable[[str], str] = str) -> list[str]:
    """One line for each fault in a failed conversion, as `path: what is wrong`."""

    def describe(fault: BaseException, _: type | None) -> str:
        if isinstance(fault, KeyError):
            return "is required"
        if isinstance(fault, cattrs.ForbiddenExtraKeysError):
            return f"unknown {', '.join(sorted(map(repr, fault.extra_fields))):.200}"
        return str(fault)

    faults = (line.rpartition(" @ $") for line in cattrs.transform_error(error, format_exception=describe))
    return [f"{rename(path.lstrip('.')) or root}: {fault}".removeprefix(": ") for fault, _, path in faults]


_params = strict_converter(rename=camel_case, forbid_extra_keys=True)
_tolerant = strict_converter(rename=camel_case)


def to_json(value: object, cls: type | None = None) -> Any:
    return _tolerant.unstructure(value, cls)


def from_json(data: object, cls: type[T]) -> T:
    """For answers and stored records, where fields that we do not know are harmless."""
    return _convert(_tolerant, data, cls)


def parse_params(data: object, cls: type[T]) -> T:
    """For requests, where an unknown field is likely a mistyped one. Lua encodes an empty table as a list."""
    return _convert(_params, {} if data is None or data == [] else data, cls)


def _convert(converter: cattrs.Converter, data: object, cls: type[T]) -> T:
    try:
        return converter.structure(data, cls)
    except (cattrs.BaseValidationError, Mismatch) as error:
        raise BadParams("invalidParams", "; ".join(explain(error, "params", camel_case)[:10])) from None


def merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Two tables of settings as one, table by table."""
    both = {key for key in upper if isinstance(upper[key], dict) and isinstance(lower.get(key), dict)}
    return {**lower, **upper, **{key: merged(lower[key], upper[key]) for key in both}}
