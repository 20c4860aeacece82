"""Writes a checkpoint of the SmolLM2 family as an 8-bit GGUF file, one tensor in memory at a time."""

import json
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (without it numpy has no bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from lsp_server.models.embedded.parent import Unavailable

_Q8 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32


class Checkpoint:
    def __init__(self, folder: Path, name: str) -> None:
        """Needs only the JSON files. Refuses any other family, which would load and then talk nonsense."""
        self._folder, self._name = folder, name
        self._config = self._read("config.json")
        self._tokenizer = self._read("tokenizer.json")
        self._template = self._read("tokenizer_config.json").get("chat_template")
        splitters = [step["type"] for step in (self._tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())]
        plain_llama = self._config.get("model_type") == "llama" and not self._config.get("rope_scaling")
        if not (plain_llama and splitters == ["Digits", "ByteLevel"] and isinstance(self._template, str)):
            raise Unavailable(
                f"{name} has no GGUF file, and only SmolLM2's instruct models are converted here. "
                "Set `local_model` to a GGUF build of it."
            )

    def convert(self, into: Path, progress: Callable[[str], None]) -> None:
        target = into / "model-Q8_0.gguf"
        writer = gguf.GGUFWriter(target, "llama")
        try:
            self._add_architecture(writer)
            self._add_vocabulary(writer)
            self._write_with_tensors(writer, progress)
        except (KeyError, SafetensorError) as error:
            raise Unavailable(f"{self._name} is damaged or incomplete ({error}). Download it again.") from None
        finally:
            writer.close()
        with target.open("rb+") as stream:
            os.fsync(stream.fileno())

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self._folder / name).read_bytes())
        except (FileNotFoundError, ValueError) as error:
            raise Unavailable(f"{self._name} has no usable {name} ({error}).") from None

    def _add_architecture(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        writer.add_name(self._name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        for key, add in {
            "max_position_embeddings": writer.add_context_length,
            "num_hidden_layers": writer.add_block_count,
            "hidden_size": writer.add_embedding_length,
            "intermediate_size": writer.add_feed_forward_length,
            "num_attention_heads": writer.add_head_count,
            "num_key_value_heads": writer.add_head_count_kv,
        }.items():
            add(config[key])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
        writer.add_rope_dimension_count(self._head_size)

    def _add_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        bpe = self._tokenizer["model"]
        controls = {token["id"]: token["content"] for token in self._tokenizer["added_tokens"]}
        tokens = {number: token for token, number in bpe["vocab"].items()} | controls
        numbers = range(len(tokens))
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list([tokens[n] for n in numbers])
        writer.add_token_types([gguf.TokenType.CONTROL if n in controls else gguf.TokenType.NORMAL for n in numbers])
        writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in bpe["merges"]])
        writer.add_bos_token_id(self._config["bos_token_id"])
        writer.add_eos_token_id(self._config["eos_token_id"])
        writer.add_add_bos_token(False)
        writer.add_chat_template(self._template)

    def _write_with_tensors(self, writer: gguf.GGUFWriter, progress: Callable[[str], None]) -> None:
        renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        with ExitStack() as stack:
            shards = [stack.enter_context(safe_open(file, "np")) for file in self._folder.glob("model*.safetensors")]
            dirs = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118 (not a dict)
            for name, shard in dirs.items():
                shape = shard.get_slice(name).get_shape()
                kind = _kind(shape)
                block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
                size = math.prod(shape) // block * block_bytes
                new_name = renamed[name.removesuffix(".weight")] + ".weight"
                writer.add_tensor_info(new_name, shape, np.dtype(np.float32), size, raw_dtype=kind)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for done, (name, shard) in enumerate(dirs.items()):
                progress(f"Converting {self._name}: {100 * done // len(dirs)}%")
                weights = shard.get_tensor(name).astype(np.float32)
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    weights = weights[_rotary_order(len(weights), self._head_size)]
                writer.write_tensor_data(gguf.quantize(weights, _kind(weights.shape)))

    @property
    def _head_size(self) -> int:
        return int(self._config["hidden_size"] // self._config["num_attention_heads"])


def _kind(shape: tuple[int, ...]) -> gguf.GGMLQuantizationType:
    return _Q8 if len(shape) == 2 else _F32  # llama.cpp wants norms in full precision


def _rotary_order(rows: int, head_size: int) -> NDArray[np.intp]:
    """A checkpoint rotates a head's row i with row i + half; llama.cpp rotates neighbours."""
    head, place = np.divmod(np.arange(rows), head_size)
    return np.asarray(head * head_size + place // 2 + place % 2 * (head_size // 2), np.intp)
