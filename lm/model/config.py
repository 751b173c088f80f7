"""The hyperparameters of a GPT. Fields are named after the keys of a Hugging Face `config.json`."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from lm.errors import CodedError

ARCHITECTURES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
}
# Limits on the context length in tokens. A base may support far more, but the KV cache must fit.
DEFAULT_CONTEXT_LENGTH = 3584
MAX_CONTEXT_LENGTH = 6144
UNSUPPORTED_OPTIONS = "attention_bias", "mlp_bias", "use_sliding_window", "quantization_config"


@dataclass(frozen=True)
class GPTConfig:
    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    intermediate_size: int
    max_position_embeddings: int
    head_dim: int = 64
    rope_theta: float = 10_000.0
    rms_norm_eps: float = 1e-6
    model_type: str = "qwen3"  # qwen3 has QK-norm, qwen2 a QKV bias, and llama neither
    tie_word_embeddings: bool = True  # the output layer shares the embedding matrix
    rope_scaling: dict[str, Any] | None = None  # Llama 3's scaling of the low RoPE frequencies

    @property
    def parameter_count(self) -> int:
        """The number of matmul weights per token. Excludes norms and an untied input embedding."""
        attention_rows = 2 * (self.num_attention_heads + self.num_key_value_heads) * self.head_dim
        block_rows = attention_rows + 3 * self.intermediate_size
        return self.hidden_size * (self.num_hidden_layers * block_rows + self.vocab_size)

    @property
    def kv_values_per_token(self) -> int:
        """The number of values that one token adds to the KV cache."""
        return 2 * self.num_hidden_layers * self.num_key_value_heads * self.head_dim

    @property
    def is_large(self) -> bool:
        """Whether the model has over 20M parameters. Reduced precision gains little below that."""
        return self.parameter_count > 20e6

    def to_hf_config(self) -> dict[str, Any]:
        """Return the contents of a Hugging Face `config.json`."""
        return {
            "architectures": [ARCHITECTURES[self.model_type]],
            "hidden_act": "silu",
            **asdict(self),
        }

    @classmethod
    def from_hf_config(cls, config: dict[str, Any]) -> Self:
        """Parse a Hugging Face `config.json`. Raises CodedError for options that `GPT` lacks."""
        model_type = config.get("model_type")
        if model_type not in ARCHITECTURES:
            raise CodedError("base_architecture", family=str(model_type))
        rope = {**(config.get("rope_parameters") or {}), **(config.get("rope_scaling") or {})}
        rope_type = rope.get("rope_type", rope.get("type", "default"))
        unsupported = [option for option in UNSUPPORTED_OPTIONS if config.get(option)]
        activation = config.get("hidden_act", "silu")
        if activation != "silu":
            unsupported.append(activation)
        if rope_type not in ("default", "llama3"):
            unsupported.append(f"{rope_type} RoPE")
        if unsupported:
            raise CodedError("base_options", options=", ".join(unsupported))
        head_count = config["num_attention_heads"]
        defaults = {
            "num_key_value_heads": head_count,
            "head_dim": 128 if model_type == "qwen3" else config["hidden_size"] // head_count,
            "rope_theta": rope.pop("rope_theta", cls.rope_theta),
            "rms_norm_eps": cls.rms_norm_eps,
            "tie_word_embeddings": False,
        }
        values = defaults | {key: value for key, value in config.items() if value is not None}
        values["rope_scaling"] = rope if rope_type == "llama3" else None
        return cls(**{field.name: values[field.name] for field in fields(cls)})
