"""A byte-level baseline with the sizes and hyperparameters of nanoGPT's Shakespeare example."""

import math
from dataclasses import replace
from functools import partial

import torch
from tokenizers import pre_tokenizers
from torch.nn import functional

from lm.classic.configs import RECIPE_CONFIGS
from lm.classic.job import create_untrained_checkpoint
from lm.classic.networks import NetworkConfig
from lm.classic.tokenizers import create_character_tokenizer
from lm.training.holdout import MAX_HELD_OUT_BYTES, flatten_conversations

LEARNING_RATE = 1e-3
WARMUP_STEPS = 100


def _create_byte_tokenizer():
    tokenizer = create_character_tokenizer()
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([byte_level, tokenizer.pre_tokenizer])
    return tokenizer


CONFIG = replace(
    RECIPE_CONFIGS["word-gpt"],
    tokenizer=_create_byte_tokenizer,
    min_token_count=1,
    network_config=NetworkConfig(
        width=384, layers=6, heads=6, feed_forward=1536, window=256, dropout=0.2
    ),
    batch_size=64,
    create_optimizer=partial(torch.optim.AdamW, betas=(0.9, 0.99), weight_decay=0.1, fused=True),
    steps=5000,
)


class NanoGptRecipe:
    """A `Recipe` with a compiled loss, bf16 autocast if `dtype` is bf16, and data on `device`."""

    loss_tolerance = 0.0

    def __init__(self, dataset, device, dtype):
        self.checkpoint = create_untrained_checkpoint(CONFIG, dataset, device)
        self.model = self.checkpoint.network
        self.steps = CONFIG.steps
        self._validation_messages = dataset.select_validation_messages(MAX_HELD_OUT_BYTES)
        messages = flatten_conversations(dataset.training_conversations)
        tokens = self.checkpoint.transcript.render(messages).tokens
        self._tokens = torch.tensor(tokens, device=device)
        self._offsets = torch.arange(CONFIG.network_config.window + 1, device=device)
        self._optimizer = CONFIG.create_optimizer(self.model.parameters())

        def compute_loss(batch):
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                logits = self.model.head(self.model(batch, batch[:, :-1]))
                return functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())

        self._compute_loss = torch.compile(compute_loss)
        self.model.train()
        self._compute_loss(self._sample_batch()).backward()  # triggers compilation
        self._optimizer.zero_grad()

    def train_step(self, progress):
        warmup_multiplier = progress * self.steps / WARMUP_STEPS
        cosine_multiplier = 0.55 + 0.45 * math.cos(math.pi * progress)
        learning_rate = LEARNING_RATE * min(warmup_multiplier, cosine_multiplier)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._compute_loss(self._sample_batch()).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def validate(self):
        loss = self.checkpoint.compute_bits_per_byte(self._validation_messages)
        self.model.train()
        return loss

    def _sample_batch(self):
        max_start = len(self._tokens) - len(self._offsets)
        starts = torch.randint(max_start, (CONFIG.batch_size, 1), device=self._tokens.device)
        return self._tokens[starts + self._offsets]
