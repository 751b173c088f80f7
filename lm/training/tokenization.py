"""Builds a chat's `Transcript` from a newly trained BPE, a base's tokenizer, or a parent's."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import nn

from lm.model.gpt import GPT
from lm.schema import Message
from lm.transcript import GUEST_NAME, SpecialTokens, Transcript

MAX_BPE_SAMPLE_MESSAGES = 40_000  # more barely changes the merges, and reduces the training time
MAX_NAME_TOKENS = 6


def train_bpe_transcript(
    messages: Sequence[Message], people: list[int], vocab_size: int, context_length: int
) -> Transcript:
    """Train a byte-level BPE of `vocab_size` on `messages`, with a token for each of `people`."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=3,
        max_token_length=24,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),  # avoids unknown tokens
        show_progress=False,
    )
    sample = messages[:: 1 + len(messages) // MAX_BPE_SAMPLE_MESSAGES]
    tokenizer.train_from_iterator([f" {message.text}" for message in sample], trainer)
    return create_token_transcript(tokenizer, people, context_length)


def create_token_transcript(
    tokenizer: Tokenizer, people: list[int], context_length: int
) -> Transcript:
    """Add the end, gap and guest tokens to `tokenizer`, and a prefix token for each of `people`."""
    end, gap, guest = _add_special_tokens(tokenizer, ["end", "gap", "guest"])
    prefixes = _add_person_tokens(tokenizer, people)
    return Transcript(
        tokenizer, SpecialTokens(prefixes, guest=[guest], end=end, gap=gap), context_length
    )


def add_contact_tokens(model: GPT, transcript: Transcript, people: list[int]) -> Transcript:
    """Add tokens for new `people` to a from-scratch `model`, initialized from the guest token."""
    special_tokens, tokenizer = transcript.special_tokens, transcript.tokenizer
    prefixes = special_tokens.prefixes | _add_person_tokens(tokenizer, people)
    _resize_embeddings(model, tokenizer.get_vocab_size(), source_ids=special_tokens.guest)
    return Transcript(tokenizer, replace(special_tokens, prefixes=prefixes), transcript.window)


def create_line_transcript(tokenizer: Tokenizer, context_length: int) -> Transcript:
    """Use a base's newline as the end and gap token, so that it needs no new embeddings."""
    newline = tokenizer.encode("a\n", add_special_tokens=False).ids[-1]
    special_tokens = SpecialTokens(prefixes={}, guest=[], end=newline, gap=newline, lines=True)
    return Transcript(tokenizer, special_tokens, context_length)


def add_name_prefixes(
    transcript: Transcript, people: list[int], names: dict[int, str]
) -> Transcript:
    """Add a unique `name:` prefix, the format that a base knows, for each of `people` without one.

    A prefix is valid only after an end token, so message text cannot forge one.
    """
    special_tokens, tokenizer = transcript.special_tokens, transcript.tokenizer

    def encode_text(text: str) -> list[int]:
        tokens: list[int] = tokenizer.encode(text, add_special_tokens=False).ids
        return tokens

    guest = special_tokens.guest or encode_text(f"{GUEST_NAME}:")
    prefixes = dict(special_tokens.prefixes)
    used_prefixes = {tuple(prefix) for prefix in [guest, *prefixes.values()]}
    for person in people:
        if person in prefixes:
            continue
        name = " ".join(names[person].replace(":", " ").lstrip("[]- ").split())[:40]
        while len(encode_text(name)) > MAX_NAME_TOKENS:
            name = name[:-1].rstrip()
        prefix = encode_text(f"{name}:")
        if not name or tuple(prefix) in used_prefixes:
            prefix = encode_text(f"{name}#{person}:")
        prefixes[person] = prefix
        used_prefixes.add(tuple(prefix))
    special_tokens = replace(special_tokens, prefixes=prefixes, guest=guest)
    return Transcript(tokenizer, special_tokens, transcript.window)


def _add_person_tokens(tokenizer: Tokenizer, people: list[int]) -> dict[int, list[int]]:
    tokens = _add_special_tokens(tokenizer, [f"person {person}" for person in people])
    return {person: [token] for person, token in zip(people, tokens, strict=True)}


def _add_special_tokens(tokenizer: Tokenizer, names: list[str]) -> list[int]:
    contents = [f"<|{name}|>" for name in names]
    tokenizer.add_special_tokens(contents)
    added_tokens = tokenizer.get_added_tokens_decoder()
    ids = {token.content: token_id for token_id, token in added_tokens.items()}
    return [ids[content] for content in contents]


@torch.no_grad()
def _resize_embeddings(model: GPT, vocab_size: int, source_ids: list[int]) -> None:
    """Extend `model` to `vocab_size`, initializing new rows to the mean of rows `source_ids`."""
    new_row_count = vocab_size - model.config.vocab_size
    if new_row_count <= 0:
        return
    for layer in filter(None, (model.embedding, model.head)):
        row = layer.weight[source_ids].mean(0, dtype=torch.float32).to(model.dtype)
        layer.weight = nn.Parameter(torch.cat([layer.weight, row.expand(new_row_count, -1)]))
    model.config = replace(model.config, vocab_size=vocab_size)
