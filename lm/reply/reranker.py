"""Predicts whether a candidate makes sense, and whether it has substance.

Each prediction is a logistic regression on the candidate's logprobs and on hidden states that
decoding computes anyway. docs/reranker.md describes the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from lm.model.gpt import GPT

BUNDLED_DIRECTORY = Path(__file__).with_name("rerankers")
USER_DIRECTORY_NAME = ".rerankers"  # in the models directory
DEFAULT_NAME = "default"  # uses no hidden states, so it suits any base
SCALAR_FEATURE_COUNT = 5


class QualityLogits(NamedTuple):
    sense: float
    substance: float  # of making sense and also adding something


@dataclass(frozen=True)
class Reranker:
    weights: Tensor  # [2, F], for the first F features

    @classmethod
    def load(cls, model: GPT, models_directory: Path | None = None) -> Self:
        """Load the coefficients for the base of `model`: the user's, bundled, or the default."""
        name = compute_model_fingerprint(model)
        paths = [get_reranker_path(BUNDLED_DIRECTORY, name)]
        if models_directory:
            paths.insert(0, get_reranker_path(models_directory / USER_DIRECTORY_NAME, name))
        default_path = get_reranker_path(BUNDLED_DIRECTORY, DEFAULT_NAME)
        return cls(load_file(next(filter(Path.exists, paths), default_path))["weights"].clone())

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        temp_path = path.with_suffix(".tmp")
        save_file({"weights": self.weights.float().contiguous()}, temp_path)
        temp_path.replace(path)

    def predict_quality(self, logprobs: list[float], states: Sequence[Tensor]) -> QualityLogits:
        features = extract_features(logprobs, states)[: self.weights.shape[1]]
        return QualityLogits(*(self.weights @ features).tolist())


def extract_features(logprobs: list[float], states: Sequence[Tensor]) -> Tensor:
    """Return SCALAR_FEATURE_COUNT values, then the mean and the last of `states`, each of norm 1.

    `states[0]` is skipped, because it belongs to the prompt's last token.
    """
    text_states = torch.stack(list(states[1:] or states)).float().cpu()
    pooled = functional.normalize(torch.stack([text_states.mean(0), text_states[-1]]), dim=-1)
    log_length = math.log(len(logprobs))
    scalars = [1, fmean(logprobs), min(logprobs), log_length, log_length**2]
    return torch.cat([torch.tensor(scalars), pooled.flatten()])


@torch.inference_mode()
def compute_model_fingerprint(model: GPT) -> str:
    """Return a name for the basis of the hidden states: a hash of the signs of some embeddings.

    It is independent of the adapter, the dtype, and the name that the base was loaded by.
    """
    embeddings = model.embedding(torch.arange(100, 108, device=model.device))
    return f"{crc32(np.packbits((embeddings > 0).cpu().numpy()).tobytes()):08x}"


def get_reranker_path(directory: Path, name: str) -> Path:
    return directory / f"{name}.safetensors"
