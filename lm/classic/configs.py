"""The architecture and hyperparameters of each classic recipe."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tokenizers import Tokenizer
from torch import optim

from lm.classic import decoding, examples
from lm.classic.networks import (
    ClassicNetwork,
    DecoderOnlyTransformer,
    EncoderDecoderTransformer,
    NetworkConfig,
)
from lm.classic.tokenizers import create_character_tokenizer, create_word_tokenizer
from lm.training.optimizer import get_lr_multiplier
from lm.transcript import TokenizedTranscript

# Maps (step, training progress in [0, 1]) to a learning rate multiplier.
LearningRateSchedule = Callable[[int, float], float]


@dataclass(frozen=True)
class RecipeConfig:
    tokenizer: Callable[[], Tokenizer]
    min_token_count: int  # less frequent words or characters map to UNKNOWN_TOKEN
    network: Callable[[int, NetworkConfig], ClassicNetwork]
    network_config: NetworkConfig
    # Called with (transcript, window, gap token).
    create_epoch_examples: Callable[[TokenizedTranscript, int, int], list[examples.SequenceExample]]
    batch_size: int
    create_optimizer: Callable[..., optim.Optimizer]
    schedule: LearningRateSchedule
    decoding: decoding.DecodingStrategy
    no_repeat_ngram_size: int = 3  # no n-gram of this size occurs twice in a reply
    steps: int | None = None  # if None, derived from `epochs`
    epochs: int = 20
    max_grad_norm: float = math.inf


def make_inverse_sqrt_schedule(warmup_steps: int) -> LearningRateSchedule:
    """Return a schedule with linear warmup over `warmup_steps`, then inverse square root decay."""
    return lambda step, _: min(step / warmup_steps, math.sqrt(warmup_steps / step))


RECIPE_CONFIGS = {
    "word-gpt": RecipeConfig(
        tokenizer=create_word_tokenizer,
        min_token_count=3,
        network=partial(DecoderOnlyTransformer, norm_first=True),
        network_config=NetworkConfig(
            width=256, layers=6, heads=4, feed_forward=1024, window=32, dropout=0.2
        ),
        create_epoch_examples=examples.sample_random_windows,
        batch_size=32,
        create_optimizer=partial(optim.AdamW, lr=3e-4, fused=True),
        schedule=lambda *_: 1,
        decoding=decoding.decode_by_sampling,
        steps=5000,
    ),
    "char-gpt": RecipeConfig(
        tokenizer=create_character_tokenizer,
        min_token_count=2,
        network=partial(DecoderOnlyTransformer, norm_first=False),
        # Without ALiBi, training on a small chat ends before the model learns to attend beyond the
        # previous character.
        network_config=NetworkConfig(
            width=768, layers=6, heads=12, feed_forward=2048, window=300, dropout=0.1, alibi=True
        ),
        create_epoch_examples=examples.split_dialogues,
        batch_size=4,
        create_optimizer=partial(optim.Adam, lr=1e-4, fused=True),
        schedule=lambda _, progress: get_lr_multiplier(progress),
        decoding=decoding.decode_greedy,
        no_repeat_ngram_size=8,
        max_grad_norm=1,
    ),
    "seq2seq": RecipeConfig(
        tokenizer=create_word_tokenizer,
        min_token_count=2,
        network=EncoderDecoderTransformer,
        network_config=NetworkConfig(
            width=256, layers=3, heads=8, feed_forward=1024, window=48, dropout=0.1
        ),
        create_epoch_examples=examples.create_reply_pairs,
        batch_size=32,
        create_optimizer=partial(optim.Adam, lr=1e-3, betas=(0.9, 0.98), eps=1e-9, fused=True),
        schedule=make_inverse_sqrt_schedule(warmup_steps=200),
        decoding=decoding.decode_beam_search,
        max_grad_norm=1,
    ),
}
