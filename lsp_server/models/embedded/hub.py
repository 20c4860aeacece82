"""Hugging Face, or the mirror in `HF_ENDPOINT`, through its own client."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import tqdm

from lsp_server.models.embedded.parent import Unavailable

_REFUSALS = (401, 403, 404, 410, 451)

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


class Refused(Unavailable):
    """The hub answered, and the answer is no."""


def files_of(repo: str) -> list[str]:
    with _explained(repo):
        return [file.rfilename for file in huggingface_hub.model_info(repo, timeout=30).siblings or ()]


def size_of(repo: str, names: Sequence[str]) -> int:
    with _explained(repo):
        urls = [huggingface_hub.hf_hub_url(repo, name) for name in names]
        return sum(huggingface_hub.get_hf_file_metadata(url).size or 0 for url in urls)


def download(repo: str, names: Sequence[str], folder: Path, report: Callable[[int], None]) -> None:
    """`report` hears how many bytes have arrived in all."""
    done = 0

    class Counter(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            nonlocal done
            done += int(n or 0)
            report(done)

        def update_transfer(self, *_: object, **__: object) -> None:
            """Without this, a Xet download makes a second bar, and its bytes would count twice."""

        set_transfer_postfix_str = update_transfer

    report(0)
    with _explained(repo):
        for name in names:
            huggingface_hub.hf_hub_download(repo, name, local_dir=folder, tqdm_class=Counter)


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, OSError, ValueError) as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in _REFUSALS:
            raise Refused(
                f"The hub refused {repo} (HTTP {error.response.status_code}). "
                "Check the name in `local_model`; a gated or private model needs HF_TOKEN."
            ) from None
        raise Unavailable(
            f"{repo} could not be downloaded: {error}\n"
            "Check the network and try again, or set `local_model` to a GGUF file that you have."
        ) from None
