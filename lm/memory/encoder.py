"""Mean-pooled int8 embeddings from a pretrained sentence encoder. Only the worker imports this."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from lm.model.device import measure_speed

MAX_TOKENS = 128


class SentenceEncoder:
    """Runs on the CPU, which is fast enough and leaves all GPU memory to the base model."""

    def __init__(self, directory: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        dtype = measure_speed(torch.device("cpu")).dtype
        self._tokenizer = AutoTokenizer.from_pretrained(directory)
        self._model = AutoModel.from_pretrained(directory, dtype=dtype, use_safetensors=True)

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> NDArray[np.int8]:
        """Return embeddings [texts, dimension], each scaled separately: only direction matters."""
        inputs = self._tokenizer(
            texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        hidden_states = self._model(**inputs).last_hidden_state.float()
        sums = (hidden_states * inputs["attention_mask"][..., None]).sum(1)
        scaled = 127 * sums / sums.abs().amax(1, keepdim=True).clamp(min=1e-9)
        return np.asarray(scaled.round().to(torch.int8))
