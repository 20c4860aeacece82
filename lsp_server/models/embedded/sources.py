"""From the `local_model` setting to a GGUF file on this disk. What is cached needs no network."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock

from lsp_server.config.folders import cache_folder
from lsp_server.models.embedded import hub
from lsp_server.models.embedded.convert import Checkpoint
from lsp_server.models.embedded.parent import Parent, Unavailable

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?", re.ASCII)
_USUAL_QUANTS = ("Q4_K_M", "Q8_0")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


def model_file(local_model: str | None, parent: Parent) -> Path:
    name = (local_model or "").strip()
    if not name:
        return _default(parent)
    path = Path(name).expanduser()
    if path.is_file():
        file = path
    elif path.is_dir():
        file = _from_folder(path.resolve(), parent)
    elif _HUB_ID.fullmatch(name) and not name.lower().endswith(".gguf"):
        file = _from_hub(name, parent)
    else:
        raise Unavailable(
            f"`local_model` is {name!r}, but there is no {path.absolute()}, and it is no hub id such as {DEFAULT}."
        )
    parent.progress(f"Loading {name}")
    return file


def _default(parent: Parent) -> Path:
    if _gguf_in(_place(DEFAULT)) or not _gguf_in(_place(FALLBACK)):
        try:
            return model_file(DEFAULT, parent)
        except hub.Refused:
            pass
    why = f"The hub refused the default model, {DEFAULT}."
    file = _from_hub(FALLBACK, parent, f"{why} This smaller one stands in.\n")
    parent.progress(f"Loading {FALLBACK}. {why}")
    return file


def _from_hub(name: str, parent: Parent, note: str = "") -> Path:
    repo, _, quant = name.partition(":")
    place = _place(name)
    if file := _gguf_in(place):
        return file
    parent.progress(f"Looking up {repo}")
    offered = hub.files_of(repo)
    ready = _choose_gguf(offered, quant, repo)
    weights = ready or [file for file in offered if re.fullmatch(r"model[\w-]*\.safetensors", file)]
    if not weights or not (ready or set(_DESCRIPTIONS) <= set(offered)):
        raise Unavailable(f"{repo} holds no GGUF file. Set `local_model` to a repository that does.")
    size = hub.size_of(repo, weights)
    amount = _in_words(size)
    detail = f"{note}{repo} is {amount}. It is downloaded once, and kept in {place}."
    if not parent.confirm(f"Download the local model ({amount})?", detail):
        raise Unavailable(
            f"The download of {repo} ({amount}) was not approved. "
            "Try again and approve it, run `subagent-lsp doctor --local --download`, "
            "or set `local_model` to a GGUF file that you have."
        )

    def report(done: int) -> None:
        parent.progress(f"Downloading {repo} ({amount}): {100 * done // max(size, 1)}%")

    def fetch(staging: Path) -> None:
        _require_space(staging, size)
        hub.download(repo, weights, staging, report)

    def fetch_and_convert(staging: Path) -> None:
        _require_space(staging, size * 8 // 5)  # 16-bit weights, and the 8-bit file beside them
        downloads = staging / "download"
        hub.download(repo, _DESCRIPTIONS, downloads, lambda _: None)
        checkpoint = Checkpoint(downloads, repo)  # may refuse, so it comes before the large download
        hub.download(repo, weights, downloads, report)
        checkpoint.convert(staging, parent.progress)
        shutil.rmtree(downloads)

    return _build(place, fetch if ready else fetch_and_convert, parent)


def _from_folder(folder: Path, parent: Parent) -> Path:
    if file := _gguf_in(folder):
        return file
    if not any(folder.glob("model*.safetensors")):
        raise Unavailable(f"{folder} holds neither a GGUF file nor safetensors weights. Correct `local_model`.")
    sources = sorted([*folder.glob("model*.safetensors"), *folder.glob("*.json")])
    stamp = repr([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in sources])
    place = _place(f"folder/{hashlib.sha256(stamp.encode()).hexdigest()[:16]}")
    return _build(place, lambda staging: Checkpoint(folder, folder.name).convert(staging, parent.progress), parent)


def _place(name: str) -> Path:
    return cache_folder() / "models" / re.sub("[/:]", "--", name)


def _build(place: Path, fill: Callable[[Path], None], parent: Parent) -> Path:
    """The model in `place`, which appears whole or not at all. One process at a time works on it."""
    place.parent.mkdir(parents=True, exist_ok=True)
    staging = place.with_name(f"{place.name}.partial")
    lock = filelock.FileLock(place.with_name(f"{place.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        parent.progress("Waiting for another process that is preparing the model")
        lock.acquire()
    try:
        if not _gguf_in(place):
            for leftover in (staging, place):  # of a process that was killed, or of a file that the user deleted
                shutil.rmtree(leftover, ignore_errors=True)
            staging.mkdir()
            fill(staging)
            staging.rename(place)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()
    file = _gguf_in(place)
    assert file
    return file


def _in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _require_space(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise Unavailable(f"The model needs {_in_words(size)} in {folder.parent}; {_in_words(free)} is free.")


def _gguf_in(folder: Path) -> Path | None:
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*.gguf")]
    chosen = _choose_gguf(names, "", str(folder))
    return folder / chosen[0] if chosen else None


def _choose_gguf(names: Iterable[str], quant: str, source: str) -> list[str]:
    """The shards of one model, the first first; none if there is no GGUF file."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.endswith(".gguf") and "mmproj" not in name.lower():  # a vision projector is no model
            models.setdefault(_SHARD.sub("", name), []).append(name)
    if len(models) <= 1 and not quant:
        return next(iter(models.values()), [])
    for wanted in [quant] if quant else _USUAL_QUANTS:
        if found := [model for model in models if re.search(rf"(^|[-./_]){wanted}\.gguf$", model, re.IGNORECASE)]:
            return models[min(found, key=len)]
    raise Unavailable(
        f"{source} has no {quant or ' or '.join(_USUAL_QUANTS)} file. Name one in `local_model`, by its path or as "
        f"`id:quant`. It has: {', '.join(models) or 'no GGUF file'}."
    )
