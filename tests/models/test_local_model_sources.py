"""From `local_model` to a file on disk, through the hub's real client and a hub on loopback."""

import json
import shutil
from importlib import import_module
from types import SimpleNamespace

import pytest

from lsp_server.models.embedded.parent import Unavailable
from tests.support.tiny_model import WINDOW, Hub, User, checkpoint, require_local_extra


@pytest.fixture(scope="session")
def one_hub(tmp_path_factory):
    """The hub's client reads its address once, on import."""
    require_local_extra()
    hub = Hub()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", hub.url)
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        patch.delenv("HF_HUB_OFFLINE", raising=False)
        assert hub.url == import_module("huggingface_hub.constants").ENDPOINT
    yield hub
    hub.close()


@pytest.fixture
def hub(one_hub):
    one_hub.repos, one_hub.requests, one_hub.downloads, one_hub.outage = {}, [], [], False
    return one_hub


@pytest.fixture
def sources(hub, tmp_path, monkeypatch):
    module = import_module("lsp_server.models.embedded.sources")
    monkeypatch.setattr(module, "cache_folder", lambda: tmp_path / "cache")
    return module


def refusal(sources, name, user=None):
    with pytest.raises(Unavailable) as caught:
        sources.model_file(name, user or User())
    return str(caught.value)


def folder_of(folder, files):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return str(folder)


def test_the_default_is_downloaded_once_after_a_question(sources, hub):
    hub.repos[sources.DEFAULT] = {"m-Q8_0.gguf": b"large", "m-Q4_K_M.gguf": b"x" * 2_000_000}
    user = User()
    file = sources.model_file(None, user)
    assert hub.downloads == [file.name] == ["m-Q4_K_M.gguf"]
    assert f"Downloading {sources.DEFAULT} (2 MB): 100%" in user.steps
    hub.requests.clear()
    assert sources.model_file(None, user) == file
    [question] = user.questions
    assert "2 MB" in question and str(file.parent) in question
    assert hub.requests == []


def test_without_approval_nothing_is_downloaded(sources, hub):
    hub.repos[sources.DEFAULT] = {"m.gguf": b"x"}
    assert "was not approved" in refusal(sources, None, User(approves=False))
    assert hub.downloads == []


def test_the_fallback_stands_in_for_a_refused_default_and_says_so(sources, hub):
    hub.repos[sources.FALLBACK] = checkpoint()
    first, later = User(), User()
    file = sources.model_file(None, first)
    assert "refused the default" in first.questions[0]
    assert list(file.parent.iterdir()) == [file]
    hub.requests.clear()
    assert sources.model_file(None, later) == file
    assert "refused the default" in later.steps[-1]
    assert hub.requests == later.questions == []


def test_an_outage_is_no_reason_to_fall_back(sources, hub):
    hub.outage = True
    assert f"{sources.DEFAULT} could not be downloaded" in refusal(sources, None)


@pytest.mark.parametrize(
    ("name", "offered", "fetched"),
    [
        ("a/b", ["only-f16.gguf", "mmproj-f16.gguf"], ["only-f16.gguf"]),
        ("a/b", ["m-Q2_K.gguf", "m-Q8_0.gguf"], ["m-Q8_0.gguf"]),
        (" a/b:q2_k ", ["m-Q2_K.gguf", "m-Q2_K_L.gguf", "m-Q4_K_M.gguf"], ["m-Q2_K.gguf"]),
        ("a/b", ["q/m-00002-of-00002.gguf", "q/m-00001-of-00002.gguf"], [f"q/m-0000{n}-of-00002.gguf" for n in (1, 2)]),
    ],
)
def test_one_model_is_chosen_from_a_repository(sources, hub, name, offered, fetched):
    hub.repos["a/b"] = dict.fromkeys(offered, b"x")
    assert sources.model_file(name, User()).as_posix().endswith(fetched[0])
    assert hub.downloads == fetched


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("a/private", "needs HF_TOKEN"),
        ("a/b:Q6_K", "It has: m-Q2_K.gguf"),
        ("a/empty", "holds no GGUF file"),
        ("a/other", "only SmolLM2"),
        ("models/typo.gguf", "there is no"),
        ("qwen3:4b", "no hub id"),
    ],
)
def test_a_wrong_name_says_why_before_any_large_download(sources, hub, name, why):
    hub.repos = {"a/b": {"m-Q2_K.gguf": b"x"}, "a/empty": {"README.md": b"x"}, "a/other": checkpoint(model_type="t5")}
    assert why in refusal(sources, name)
    assert all(file.endswith(".json") for file in hub.downloads)


def test_a_full_disk_is_noticed_before_the_download(sources, hub, monkeypatch):
    hub.repos["a/b"] = {"m.gguf": b"x" * 3_000_000}
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1_000_000))
    assert "needs 3 MB" in refusal(sources, "a/b")
    assert hub.downloads == []


def test_a_failed_conversion_leaves_no_model_behind(sources, hub, tmp_path):
    hub.repos["a/b"] = checkpoint() | {"model.safetensors": b"cut off"}
    assert "damaged" in refusal(sources, "a/b")
    assert [path for path in (tmp_path / "cache/models").iterdir() if path.is_dir()] == []


def test_what_a_killed_download_left_is_not_used(sources, hub, tmp_path):
    (tmp_path / "cache/models").mkdir(parents=True)
    folder_of(tmp_path / "cache/models/a--b.partial", {"half.gguf": b"ha"})
    hub.repos["a/b"] = {"m.gguf": b"whole"}
    assert sources.model_file("a/b", User()).read_bytes() == b"whole"
    assert not list(tmp_path.rglob("half.gguf"))


def test_a_file_or_a_folder_needs_no_hub(sources, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = folder_of(tmp_path / "my modèls", {"m.gguf": b"x"})
    for name in (folder, f"{folder}/m.gguf", "~/my modèls/m.gguf"):
        assert sources.model_file(name, User()) == tmp_path / "my modèls/m.gguf"
    assert hub.requests == []


def test_a_folder_is_converted_again_only_when_it_changes(sources, tmp_path):
    folder, later = folder_of(tmp_path / "tiny", checkpoint()), User()
    file = sources.model_file(folder, User())
    assert sources.model_file(folder, later) == file
    assert not any("Converting" in step for step in later.steps)
    folder_of(tmp_path / "tiny", checkpoint(max_position_embeddings=WINDOW * 2))
    assert sources.model_file(folder, User()) != file


def test_conversion_keeps_the_weights_and_pairs_the_rotary_rows(sources, tmp_path):
    import gguf
    import numpy as np
    from safetensors.numpy import load_file

    files = checkpoint()
    file = sources.model_file(folder_of(tmp_path / "tiny", files), User())
    stored = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(file).tensors}
    given = {name: each.astype(np.float32) for name, each in load_file(tmp_path / "tiny/model.safetensors").items()}
    heads = json.loads(files["config.json"])["num_attention_heads"]
    queries = given["model.layers.0.self_attn.q_proj.weight"]
    paired = queries.reshape(heads, 2, -1, len(queries)).swapaxes(1, 2).reshape(queries.shape)
    assert len(stored) == len(given)
    assert np.allclose(stored["blk.0.attn_q.weight"], paired, atol=0.03)
    assert np.allclose(stored["blk.0.attn_v.weight"], given["model.layers.0.self_attn.v_proj.weight"], atol=0.03)
