"""Reads and writes a `GPT` as a Hugging Face model directory, which vLLM and others can load."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor

from lm.model.config import MAX_CONTEXT_LENGTH, GPTConfig
from lm.model.gpt import GPT
from lm.transcript import Transcript

READ_ERRORS = OSError, ValueError, KeyError, TypeError, SafetensorError
HF_BLOCK_MODULE_NAMES = {
    "attention_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "query_key_norm": ["self_attn.q_norm", "self_attn.k_norm"],
    "attention_out": ["self_attn.o_proj"],
    "feed_forward_norm": ["post_attention_layernorm"],
    "gate_up": ["mlp.gate_proj", "mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
HF_ROOT_MODULE_NAMES = {"embedding": "model.embed_tokens", "norm": "model.norm", "head": "lm_head"}


def save_model(model: GPT, transcript: Transcript, directory: Path) -> None:
    dtype = torch.bfloat16 if model.config.is_large else model.dtype
    eos_token_id = transcript.special_tokens.end
    config = model.config.to_hf_config()
    config |= {"eos_token_id": eos_token_id, "dtype": str(dtype).removeprefix("torch.")}
    # Without `tokenizer_class`, transformers applies the model type's own tokenization rules.
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": transcript.tokenizer.id_to_token(eos_token_id),
    }
    if (
        transcript.special_tokens.lines
    ):  # declaring the newline a special token would change its encoding
        del tokenizer_config["eos_token"]
    for name, content in ("config", config), ("tokenizer_config", tokenizer_config):
        (directory / f"{name}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")
    (directory / "tokenizer.json").write_text(transcript.tokenizer.to_str(), encoding="utf-8")
    tensors = {
        # Move, then convert: on MPS, doing both in one copy can produce wrong values.
        hf_name: tensor.cpu().to(dtype, copy=True)
        for local_name, fused in model.state_dict().items()
        for hf_name, tensor in split_fused_tensor(local_name, fused, model.config)
    }
    save_file(tensors, directory / "model.safetensors", metadata={"format": "pt"})


def read_config(directory: Path) -> GPTConfig:
    config = GPTConfig.from_hf_config(json.loads((directory / "config.json").read_bytes()))
    return replace(
        config, max_position_embeddings=min(config.max_position_embeddings, MAX_CONTEXT_LENGTH)
    )


def read_tokenizer(directory: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_buffer((directory / "tokenizer.json").read_bytes())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def load_model(directory: Path, device: torch.device, dtype: torch.dtype = torch.float32) -> GPT:
    model = GPT.create_uninitialized(read_config(directory))
    reader = WeightReader(directory)
    state = {
        name: reader.read_tensor(name, expected.shape).to(dtype, copy=True).to(device)
        for name, expected in model.state_dict().items()
    }
    model.load_state_dict(state, assign=True)
    return model.to(device, dtype)


class WeightReader:
    """Reads a model directory's tensors one at a time, so that a model is never in memory twice."""

    def __init__(self, directory: Path) -> None:
        self._files: dict[str, Path] = {}
        for file in directory.glob("model*.safetensors"):
            with safe_open(file, "pt", backend="pread") as tensors:
                self._files |= dict.fromkeys(tensors.keys(), file)

    def read_tensor(self, local_name: str, shape: torch.Size, backend: str = "pread") -> Tensor:
        """Return the tensor for `local_name`. Raises ValueError if it is missing or not of `shape`.

        With the "mmap" `backend`, the whole file stays mapped for as long as the tensor exists.
        """
        shards = []
        for hf_name in get_hf_names(local_name):
            if hf_name not in self._files:
                raise ValueError(f"no .safetensors file holds {hf_name}")
            with safe_open(self._files[hf_name], "pt", backend=backend) as tensors:
                shards.append(tensors.get_tensor(hf_name))
        row_count = sum(map(len, shards))
        if row_count != shape[0] or any(shard.shape[1:] != shape[1:] for shard in shards):
            raise ValueError(f"{hf_name} does not have the size that config.json gives")
        return torch.cat(shards) if len(shards) > 1 else shards[0]


def get_hf_names(local_name: str) -> list[str]:
    """Return the Hugging Face names of the tensors or modules that `local_name` fuses."""
    match local_name.split("."):
        case ["blocks", layer, module, *suffix]:
            hf_modules = HF_BLOCK_MODULE_NAMES[module]
            return [".".join(["model.layers", layer, name, *suffix]) for name in hf_modules]
        case [module, *suffix]:
            return [".".join([HF_ROOT_MODULE_NAMES[module], *suffix])]
    raise KeyError(local_name)


def split_fused_tensor(
    local_name: str, fused: Tensor, config: GPTConfig
) -> Iterator[tuple[str, Tensor]]:
    """Split the rows of `fused` into (Hugging Face name, tensor) pairs."""
    hf_names = get_hf_names(local_name)
    if ".qkv" in local_name:
        head_counts = (
            config.num_attention_heads,
            config.num_key_value_heads,
            config.num_key_value_heads,
        )
        shards = fused.split([count * config.head_dim for count in head_counts])
    else:
        shards = fused.chunk(len(hf_names))
    return zip(hf_names, shards, strict=True)
