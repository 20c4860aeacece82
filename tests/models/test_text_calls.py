import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.models.api_formats.chat import ChatExchange
from lsp_server.models.api_formats.exchange import Target
from lsp_server.models.messages import Request, ToolSpec
from lsp_server.models.replies import finished_message, parse_arguments
from lsp_server.models.text_calls import recover_calls

PROPERTIES = {
    "path": {"type": "string"},
    "limit": {"type": "integer"},
    "all": {"type": "boolean"},
    "scope": {"type": "array", "items": {"type": "string"}},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
}
TOOLS = [ToolSpec("read", "", {"type": "object", "properties": PROPERTIES}), ToolSpec("odd", "", {"properties": 1})]
CALL = '{"name": "read", "arguments": {"path": "a"}}'
READ_A = ("read", {"path": "a"})
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def recovered(text):
    prose, calls = recover_calls(text, TOOLS)
    return prose, [(call.name, parse_arguments(call.arguments)) for call in calls]


def message_of(text):
    exchange = ChatExchange(Target("m", "m"))
    exchange.add_text(text)
    exchange.done()
    return finished_message(exchange, Request("", [], TOOLS), "It", 1000)


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\r\n{CALL}\r\n</tool_call>",
        f"<tool_call>{CALL}",
        f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        CALL,
        f"```json\n{CALL}\n```",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]read[ARGS]{"path": "a"}',
        '<|python_tag|>{"name": "read", "parameters": {"path": "a"}}<|eom_id|>',
        '{"type": "function", "function": {"name": "read", "arguments": "{\\"path\\": \\"a\\"}"}}',
        '<function=read>{"path": "a"}</function>',
        "<function=read><parameter=path>a</parameter></function>",
        "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>",
        "<function=read>\r\n<parameter=path>\r\na\r\n</parameter>\r\n</function>\r\n</tool_call>",
        "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
        '<function_calls><invoke name="read"><parameter name="path">a</parameter></invoke></function_calls>',
    ],
)
def test_each_form(text):
    assert recovered(text) == ("", [READ_A])


def test_prose_stays_around_several_calls():
    text = f"First.\n<tool_call>{CALL}</tool_call>\nThen.<tool_call>{CALL}</tool_call>"
    assert recovered(text) == ("First.\n\nThen.", [READ_A, READ_A])


def test_a_mention_of_the_tag_does_not_hide_a_call():
    assert recovered(f"I use <tool_call> tags.\n<tool_call>{CALL}</tool_call>") == ("I use <tool_call> tags.", [READ_A])


@pytest.mark.parametrize(
    "text",
    [
        f"The format is:\n```\n<tool_call>{CALL}</tool_call>\n```\nThat is all.",
        f"Write `<tool_call>{CALL}</tool_call>` to call.",
        f"```\n<tool_call>{CALL}</tool_call>\n```\nis one form, and so is\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"The request was {CALL}.",
        '{"name": "my-package", "arguments": {}}',
        '{"name": "read", "version": "1.0"}',
        "It parses <tool_call>tags</tool_call> well.",
        "[1, 2]",
    ],
)
def test_what_is_quoted_or_no_call_stays_text(text):
    assert recovered(text) == (text, [])


def test_the_schema_types_the_values_in_tags():
    values = {"path": "5", "limit": "5", "all": "True", "scope": '["a"]', "note": "7", "other": "8"}
    text = "<function=read>" + "".join(f"<parameter={name}>{value}</parameter>" for name, value in values.items())
    assert recovered(text)[1] == [("read", values | {"limit": 5, "all": True, "scope": ["a"]})]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "read", "arguments": {"path": "a}</tool_call>',
        "<tool_call>{'name': 'read', 'arguments': {'path': 'a'}}</tool_call>",
        "<function=read><parameter=limit>1</parameter><parameter=path>half of a fi",
    ],
)
def test_a_broken_call_is_a_fault_for_the_model_to_mend(text):
    [call] = message_of(text).calls
    assert (call.name, call.arguments) == ("read", {}) and "not valid JSON" in call.fault


@pytest.mark.parametrize(
    "text",
    ['<tool_call>{"name": "write", "arguments": {"a": "b"}}</tool_call>', "<function=write><parameter=a>b</parameter>"],
)
def test_a_tagged_call_of_a_tool_not_offered_is_not_taken_for_the_answer(text):
    assert recovered(text) == ("", [("write", {"a": "b"})])


MARKS = [
    *("<tool_call>", "</tool_call>", "<function=read>", "<function=odd>", "<function=", "</function>", "[TOOL_CALLS]"),
    *("<parameter=path>", "<parameter=limit>", "</parameter>", '<invoke name="read">', "</invoke>", "<|python_tag|>"),
    *("<arg_key>all</arg_key><arg_value>", "</arg_value>", "[ARGS]", "```", "`", "~~~", "\n", "read", CALL, "NaN"),
    *('{"name": "read"', '"arguments":', "{", "}", "[", "]", '"', ",", "\\ud800", "\ud800", "1e999", "[" * 2000),
]
soup = st.lists(st.sampled_from(MARKS) | st.text(max_size=3), max_size=14).map("".join)


@seeded
@given(soup)
def test_any_text_gives_a_message_that_can_be_stored_and_sent(text):
    message = message_of(text if text.strip() else "x")
    json.dumps(
        [message.text, *(call.arguments for call in message.calls)], ensure_ascii=False, allow_nan=False
    ).encode()
    assert all(call.arguments == {} for call in message.calls if call.fault)
    prose, calls = recover_calls(text, TOOLS)
    assert len(prose) < len(text) if calls else prose == text


@seeded
@given(st.lists(soup.filter(lambda text: "\ud800" not in text), min_size=1, max_size=3), st.booleans())
def test_a_json_call_carries_any_content(contents, ascii_only):
    calls = [{"name": "read", "arguments": {"path": content}} for content in contents]
    text = "Now.\n" + "\n".join(f"<tool_call>{json.dumps(call, ensure_ascii=ascii_only)}</tool_call>" for call in calls)
    assert recovered(text) == ("Now.", [("read", call["arguments"]) for call in calls])


@seeded
@given(
    soup.filter(lambda text: "</parameter>" not in text and "\ud800" not in text), st.sampled_from(["", "<tool_call>"])
)
def test_a_parameter_carries_any_content(content, opener):
    closer = opener.replace("<", "</")
    text = f"{opener}<function=read>\n<parameter=path>\n{content}\n</parameter>\n</function>{closer}"
    assert recovered(text) == ("", [("read", {"path": content})])


@pytest.mark.parametrize("mark", [*MARKS[:-1], '<tool_call>{"', "<tool_call>{</tool_call>", " "], ids=ascii)
def test_a_model_that_repeats_itself_does_not_hang_the_parser(mark):
    text = "Go.<function=read>" * (mark == "<parameter=path>") + mark * 10_000
    assert len(recover_calls(text, TOOLS)[0]) <= len(text)
