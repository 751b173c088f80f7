"""Saving, loading and scoring of a version trained with a classic recipe."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors.numpy import load_file, save_file
from safetensors.torch import load_model, save_model
from torch.nn import functional

from lm.classic.configs import RECIPE_CONFIGS, RecipeConfig
from lm.classic.examples import compute_logits, create_scoring_examples
from lm.classic.networks import ClassicNetwork, NetworkConfig
from lm.classic.tokenizers import SpellingModel, split_into_pieces
from lm.model.checkpoint import NGRAM_DATA_FILE
from lm.model.versions import Manifest, make_damaged_version_error
from lm.model.weights import READ_ERRORS, read_tokenizer
from lm.ngrams.copy_detector import CopyDetector
from lm.schema import Message, count_text_bytes
from lm.training.loss import IGNORE_INDEX
from lm.transcript import Transcript

SETTINGS_FILE = "classic.json"
WEIGHTS_FILE = "classic.safetensors"
TOKENS_PER_BATCH = 2048


@dataclass(frozen=True)
class ClassicCheckpoint:
    config: RecipeConfig
    network: ClassicNetwork
    transcript: Transcript
    spelling_model: SpellingModel
    copy_detector: CopyDetector

    def save(self, directory: Path) -> None:
        settings = {"size": asdict(self.network.size), "spelling": self.spelling_model.counts}
        (directory / SETTINGS_FILE).write_text(json.dumps(settings), encoding="utf-8")
        (directory / "tokenizer.json").write_text(
            self.transcript.tokenizer.to_str(), encoding="utf-8"
        )
        save_model(self.network, str(directory / WEIGHTS_FILE))
        save_file({"copies": self.copy_detector.hashes}, directory / NGRAM_DATA_FILE)

    @classmethod
    def load(cls, directory: Path, device: torch.device) -> Self:
        manifest = Manifest.read(directory)
        try:
            config = RECIPE_CONFIGS[manifest.report.recipe]
            settings = json.loads((directory / SETTINGS_FILE).read_bytes())
            tokenizer = read_tokenizer(directory)
            network = config.network(tokenizer.get_vocab_size(), NetworkConfig(**settings["size"]))
            load_model(network, directory / WEIGHTS_FILE)
            spelling_model = SpellingModel(settings["spelling"])
            copy_detector = CopyDetector(load_file(directory / NGRAM_DATA_FILE)["copies"])
        except READ_ERRORS as error:
            raise make_damaged_version_error(directory) from error
        transcript = Transcript(tokenizer, manifest.marks, network.size.window)
        return cls(
            config=config,
            network=network.to(device).eval(),
            transcript=transcript,
            spelling_model=spelling_model,
            copy_detector=copy_detector,
        )

    @torch.inference_mode()
    def compute_bits_per_byte(
        self, messages: Sequence[Message], context: Sequence[Message] = (), only: int | None = None
    ) -> float:
        """Return the cross-entropy of `messages` after `context`, in bits per UTF-8 byte.

        An out-of-vocabulary token also costs its spelling under `spelling_model`. If `only` is a
        person id, the messages of other people are context and are not scored.
        """
        rendered = self.transcript.render([*context, *messages])
        tokenizer = self.transcript.tokenizer
        tokens = torch.tensor(rendered.tokens)
        targets = torch.full_like(tokens, IGNORE_INDEX)
        scored_messages = []
        for index, message in enumerate(messages, len(context)):
            if only in (None, message.person):
                text_slice = slice(rendered.text_starts[index], rendered.starts[index + 1])
                targets[text_slice] = tokens[text_slice]
                scored_messages.append(message)

        examples = create_scoring_examples(rendered, len(context), self.network)
        batch_size = max(1, TOKENS_PER_BATCH // self.transcript.window)
        total_nats = 0.0
        self.network.eval()
        for start in range(0, len(examples), batch_size):
            batch = examples[start : start + batch_size]
            logits, labels = compute_logits(self.network, batch, tokens=tokens, targets=targets)
            total_nats += float(functional.cross_entropy(logits, labels, reduction="sum"))

        spelling_bits = sum(
            self.spelling_model.compute_bits(piece)
            for message in scored_messages
            for piece in split_into_pieces(tokenizer, message.text)
            if tokenizer.token_to_id(piece) is None
        )
        return (total_nats / math.log(2) + spelling_bits) / count_text_bytes(scored_messages)
