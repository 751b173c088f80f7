"""The in-memory form of a version: everything that reply generation needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from lm.errors import CodedError
from lm.model import lora, weights
from lm.model.base_models import ensure_stored
from lm.model.config import GPTConfig
from lm.model.device import get_serving_dtype
from lm.model.gpt import GPT
from lm.model.quantization import int8
from lm.model.versions import BaseModelRef, Manifest, make_damaged_version_error
from lm.ngrams.copy_detector import CopyDetector
from lm.ngrams.ngram_lm import NgramLM
from lm.ngrams.style_classifier import StyleClassifier
from lm.ngrams.style_profile import StyleProfiles
from lm.schema import SCRATCH
from lm.transcript import Transcript

NGRAM_DATA_FILE = "wording.safetensors"

_base_model_cache: WeakValueDictionary[tuple[Path, torch.device], GPT] = WeakValueDictionary()


def load_frozen_model(
    directory: Path, device: torch.device, is_base: bool, for_tuning: bool = False
) -> GPT:
    """Load a model without gradients, in the format that is fastest on `device`.

    If `is_base` is true, all callers share one instance.
    """
    model = _base_model_cache.get((directory, device)) if is_base else None
    if model is not None:
        return model
    if device.type == "cpu" and int8.can_quantize(directory):
        model = int8.load_int8(directory, use_disk_cache=is_base, for_tuning=for_tuning)
    else:
        dtype = (
            get_serving_dtype(device) if weights.read_config(directory).is_large else torch.float32
        )
        model = weights.load_model(directory, device, dtype)
    if is_base:
        _base_model_cache[directory, device] = model
    return model.requires_grad_(False)


def resolve_weights_directory(version_directory: Path, base: BaseModelRef | None) -> Path:
    """Return the directory with the full weights: that of `base`, or else `version_directory`.

    A missing base is downloaded again, for example after a move to another machine.
    """
    if base is None:
        return version_directory
    try:
        return ensure_stored(base, version_directory.parents[1])
    except CodedError as cause:
        raise CodedError(
            "base_missing", version=version_directory.name, base=base.name, cause=cause
        ) from None


def read_version_config(version_directory: Path) -> GPTConfig:
    base = Manifest.read(version_directory).base
    try:
        return weights.read_config(resolve_weights_directory(version_directory, base))
    except weights.READ_ERRORS as error:
        raise make_damaged_version_error(version_directory) from error


@dataclass(frozen=True)
class Checkpoint:
    model: GPT
    transcript: Transcript
    ngrams: NgramLM
    copy_detector: CopyDetector
    style_classifier: StyleClassifier
    base: BaseModelRef | None = None
    # The model without its adapter. This reference keeps it in the weak base model cache.
    frozen_model: GPT | None = None
    is_pretrained: bool = False  # whether the weights derive from a base model
    style_profiles: StyleProfiles = field(default_factory=StyleProfiles.create_empty)

    def save(self, directory: Path) -> None:
        if self.base:
            revision = None if self.base.is_local else self.base.revision
            lora.save_adapter(self.model, directory, base_name=self.base.name, revision=revision)
        else:
            weights.save_model(self.model, self.transcript, directory)
        arrays: dict[str, NDArray[Any]] = {
            "phrases": self.ngrams.keys,
            "phrase_counts": self.ngrams.counts,
            "phrase_weights": self.ngrams.weights,
            "copies": self.copy_detector.hashes,
            "personas": np.array(self.style_classifier.personas),
            "leanings": self.style_classifier.log_ratios,
            "styles": self.style_profiles.rows,
        }
        save_file(arrays, directory / NGRAM_DATA_FILE)

    @classmethod
    def load(cls, directory: Path, device: torch.device, for_tuning: bool = False) -> Self:
        manifest = Manifest.read(directory)
        base = manifest.base
        weights_directory = resolve_weights_directory(directory, base)
        try:
            frozen_model = load_frozen_model(
                weights_directory, device, is_base=bool(base), for_tuning=for_tuning
            )
            model = lora.load_adapter(directory, frozen_model) if base else frozen_model
            tokenizer = weights.read_tokenizer(weights_directory)
            arrays = load_file(directory / NGRAM_DATA_FILE)
        except weights.READ_ERRORS as error:
            raise make_damaged_version_error(directory) from error
        is_pretrained = manifest.report.start != SCRATCH
        ngrams = NgramLM.create_empty()
        if not is_pretrained:
            ngrams = NgramLM(arrays["phrases"], arrays["phrase_counts"], arrays["phrase_weights"])
        style_profiles = StyleProfiles.create_empty()
        if "styles" in arrays:  # releases before 0.4.0 did not store them
            style_profiles = StyleProfiles(arrays["styles"])
        return cls(
            model=model,
            transcript=Transcript(tokenizer, manifest.marks, model.config.max_position_embeddings),
            ngrams=ngrams,
            copy_detector=CopyDetector(arrays["copies"]),
            style_classifier=StyleClassifier(arrays["personas"].tolist(), arrays["leanings"]),
            base=base,
            frozen_model=frozen_model,
            is_pretrained=is_pretrained,
            style_profiles=style_profiles,
        )
