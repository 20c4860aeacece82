import pytest

from lsp_server.config.settings import ModelEntry, Provider
from tests.support.people import ATOMCODE, CODEX, Person

ACCOUNT = """
default_model = "work/big"
[provider_accounts.work]
provider = "anthropic-compatible"
base_url = "http://work"
api_key = "{key}"
[models."work/big"]
account = "work"
model = "big"
capable_model = 2
context_window = 9000
"""


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("sk-literal", {"api_key": "sk-literal"}),
        ("EMPTY", {"api_key": "EMPTY"}),
        ("SET", {"env_key": "SET"}),
        ("NOT_SET", {"env_key": "NOT_SET"}),
        ("$SET", {"env_key": "SET"}),
        ("${SET}", {"env_key": "SET"}),
        ("${SET:-spare}", {"env_key": "SET"}),
        ("${NOT_SET:-spare}", {"api_key": "spare"}),
    ],
)
def test_accounts_and_keys(tmp_path, key, expected):
    person = Person(tmp_path, {ATOMCODE: ACCOUNT.format(key=key)}, {"SET": "value"})
    assert person.settings.model_providers == {"work": Provider("http://work", "anthropic", **expected)}
    assert person.settings.models == {"work/big": ModelEntry("work", "big", 2, 9000)}
    assert (person.settings.model, person.messages) == ("work/big", [])


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('type = "claude"', {"p": Provider("https://api.anthropic.com", "anthropic", "ANTHROPIC_API_KEY")}),
        ('type = "openai"\nbase_url = "http://h/v1"', {"p": Provider("http://h/v1", "chat")}),
        ('type = "ollama"\nbase_url = "http://h:1/"', {"p": Provider("http://h:1/v1", "chat")}),
        ('type = "ollama"', {}),
    ],
)
def test_the_older_form(tmp_path, entry, expected):
    settings = Person(tmp_path, {ATOMCODE: f'default_provider = "p"\n[providers.p]\nmodel = "m"\n{entry}'}).settings
    assert (settings.model, settings.model_providers) == ("p", expected)
    assert settings.models == {"p": ModelEntry("p" if expected else "ollama", "m")}


def test_an_account_never_mixes_with_a_codex_provider_of_its_name(tmp_path):
    files = {ATOMCODE: ACCOUNT.format(key="sk-atom"), CODEX: 'model_providers.work.base_url = "http://other"'}
    settings = Person(tmp_path, files).settings
    assert settings.model_providers["work"] == Provider("http://other")
    assert settings.model_providers[settings.models["work/big"].provider].api_key == "sk-atom"


def test_an_account_without_an_address_is_reported_and_unused(tmp_path):
    person = Person(tmp_path, {ATOMCODE: ACCOUNT.format(key="k").replace("base_url", "address")})
    assert (person.settings.model, person.settings.model_providers) == (None, {})
    assert "provider_accounts.work.base_url" in person.messages[0]
