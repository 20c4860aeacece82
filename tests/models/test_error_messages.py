"""How errors, in the forms that providers send, are understood."""

import json
import time
from email.utils import formatdate

import pytest

from lsp_server.models.faults import Transient, classify
from lsp_server.models.messages import ContextOverflow


def understood(status, message, headers=None, **fields):
    return classify("It", status, json.dumps({"error": {"message": message} | fields}), headers or {}, "")


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.", 8192),
        (None, "Your input exceeds the context window of this model.", None),
        (400, "prompt is too long: 200679 tokens > 199999 maximum", 199999),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1048576),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131072),
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        (400, "The model is loaded with context length of only 4096 tokens", 4096),
        (500, "Context size has been exceeded.", None),
        (400, "Please reduce the length of the messages or completion.", None),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000.", 30000),
        (413, "", None),
    ],
)
def test_overflow(status, message, window):
    error = understood(status, message)
    assert isinstance(error, ContextOverflow) and error.window == window


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (429, "", {"retry-after": "7"}, 7),
        (429, "", {"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        (429, "", {"retry-after": "-3"}, 0),
        (429, "", {"retry-after": "soon"}, None),
        (429, "", {"retry-after": "nan"}, None),
        (429, "Rate limit reached. Please try again in 1m2.5s.", {}, 62.5),
        (429, "Please try again in 250ms.", {}, 0.25),
        (429, "You exceeded your current quota. Please retry in 20.5s.", {}, 20.5),
        (429, "Quota exceeded for requests per minute", {}, None),
        (None, "Too many tokens, please wait before trying again.", {}, None),
        (503, "", {"retry-after": "2"}, 2),
    ],
)
def test_worth_a_wait(status, message, headers, seconds):
    error = understood(status, message, headers)
    assert isinstance(error, Transient) and error.retry_after == seconds


def test_a_wait_until_a_date():
    error = understood(429, "", {"retry-after": formatdate(time.time() + 300, usegmt=True)})
    assert 200 < error.retry_after <= 300


def test_a_rate_limit_within_a_stream():
    error = understood(None, "Please try again in 11s.", code="rate_limit_exceeded")
    assert (error.kind, error.retry_after) == ("rateLimit", 11)


@pytest.mark.parametrize(
    ("status", "message"),
    [(402, "Pay up"), (429, "You exceeded your current quota"), (429, "Rate limit exceeded: free-models-per-day")],
)
def test_a_spent_quota_is_final(status, message):
    error = understood(status, message)
    assert not isinstance(error, Transient) and "used up" in str(error)


@pytest.mark.parametrize(
    "code",
    [
        "credit_balance_exhausted",
        "project_spend_limit_exceeded",
        "organization_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    ],
)
@pytest.mark.parametrize("status", [429, None])
def test_openai_s_limits_on_money_are_final(status, code):
    error = understood(status, "No.", {"retry-after": "1"}, code=code)
    assert not isinstance(error, Transient) and "used up" in str(error)


def from_google(message, *quotas, delay=None):
    details = [{"violations": [{"quotaId": quota} for quota in quotas]}, {"retryDelay": delay} if delay else {}]
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return classify("It", 429, json.dumps([{"error": error}], indent=2), {}, "")


EXCEEDED = "You exceeded your current quota, please check your plan and billing details."
MINUTE, DAY = (f"GenerateRequestsPer{span}PerProjectPerModel-FreeTier" for span in ("Minute", "Day"))


@pytest.mark.parametrize(
    "error",
    [
        from_google(f"{EXCEEDED} Please retry in 21.4s.", DAY, delay="21s"),
        from_google(EXCEEDED, MINUTE, DAY, delay="21s"),
        from_google(f"{EXCEEDED} Quota exceeded for metric: requests, limit: 0, model: m", MINUTE, delay="5s"),
    ],
)
def test_gemini_s_quota_for_the_day_is_final_though_it_states_a_wait(error):
    assert not isinstance(error, Transient) and "used up" in str(error)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (from_google(EXCEEDED, MINUTE, delay="37s"), 37),
        (from_google("Resource has been exhausted (e.g. check quota)."), None),
    ],
)
def test_gemini_s_passing_limits_are_waited_out(error, seconds):
    assert (error.kind, error.retry_after) == ("rateLimit", seconds)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"type": "too_many_requests"}, "rateLimit"),
        ({"code": "429"}, "rateLimit"),
        ({"code": "RateLimitReached"}, "rateLimit"),
        ({"code": "no_capacity"}, "overloaded"),
        ({"type": "overloaded_error"}, "overloaded"),
        ({"code": "server_error"}, "stream"),
    ],
)
def test_an_error_within_a_stream_is_told_by_its_code(fields, kind):
    assert understood(None, "No.", **fields).kind == kind


@pytest.mark.parametrize("raw", ['{"error": {"message": "THE CAUSE"}}', "THE CAUSE", {"message": "THE CAUSE"}])
def test_openrouter_s_cause_is_shown(raw):
    error = understood(400, "Provider returned error", metadata={"raw": raw, "provider_name": "Anthropic"})
    assert str(error) == "It answered 400: Provider returned error (Anthropic): THE CAUSE."


@pytest.mark.parametrize("body", ["", "null", "[]", '{"error": 5}', "<html>\n" + "x" * 9000, "[" * 5000])
def test_any_body_gives_one_short_line(body):
    message = str(classify("It", 502, body, {}, ""))
    assert message.startswith("It answered 502: ") and len(message) < 600 and "\n" not in message
