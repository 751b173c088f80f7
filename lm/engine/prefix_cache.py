"""Prefills prompts and caches their keys and values, so that each token is computed only once.

The current prompt is in a preallocated workspace. The next prompt overwrites only the suffix in
which it differs, and that suffix is swapped out to an LRU list. So a long prefix that many chats
share is stored once and never copied.

Entries are matched by their tokens, so a prompt is never influenced by another request's text.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lm.model.attention import attend_causally
from lm.model.gpt import GPT, apply_rope

MAX_SWAP_BYTES = 2**29
MAX_ENTRIES = 64
MIN_SWAP_TOKENS = 16  # a shorter suffix is cheap to recompute


class OmittedSpan(NamedTuple):
    """Tokens that were cut out of a prompt at `offset`, because its context window has advanced."""

    offset: int
    tokens: list[int]


class _CacheEntry(NamedTuple):
    tokens: list[int]
    start: int
    kv_cache: Tensor  # for `tokens[start:]`


class PrefixCache:
    def __init__(self, model: GPT, workspace: Tensor) -> None:
        """`workspace` is [layers, 2, H, capacity, D]."""
        self.model = model
        self._workspace = workspace
        self._tokens: list[int] = []  # whose keys and values are in the workspace
        self._entries: list[_CacheEntry] = []  # least recently used first

    @torch.inference_mode()
    def load_cached_prefix(self, tokens: list[int], omitted: OmittedSpan | None = None) -> int:
        """Move the longest cached prefix of `tokens` into the workspace, and return its length.

        If a cached prompt still contains the end of `omitted`, the tokens after that span are
        shifted to their new positions instead of being recomputed.
        """
        self._restore_prefix(tokens)
        if omitted and len(self._tokens) >= omitted.offset:
            self._shift_context(tokens, omitted)
        return len(self._tokens)

    @torch.inference_mode()
    def prefill(self, tokens: list[int]) -> Tensor:
        """Return the keys and values [layers, 2, H, T, D] of `tokens`, valid until the next call.

        The caller may overwrite the workspace beyond `tokens`.
        """
        self._restore_prefix(tokens)
        if len(self._tokens) < len(tokens):
            self._compute_kv(tokens, len(self._tokens))
            self._tokens = list(tokens)
        return self._workspace[:, :, :, : len(tokens)]

    def discard_suffix(self, tokens: list[int]) -> None:
        """If the workspace starts with `tokens`, drop what follows instead of swapping it out."""
        if self._tokens[: len(tokens)] == tokens:
            self._tokens = list(tokens)

    def clear(self) -> None:
        self._tokens = []
        self._entries = []
        self._workspace.zero_()

    def _compute_kv(self, tokens: list[int], cached_count: int) -> None:
        kv_cache = self._workspace[:, :, :, : len(tokens)]

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            kv_cache[layer, :, :, cached_count:] = torch.cat([keys, values])
            return attend_causally(layer, queries, *kv_cache[layer].split(1))

        inputs = [[tokens[cached_count:]], [range(cached_count, len(tokens))]]
        new_tokens, positions = torch.tensor(inputs, device=self.model.device)
        self.model.prefill(new_tokens, positions, attend)

    def _restore_prefix(self, tokens: list[int]) -> None:
        self._swap_out(_count_common_prefix(tokens, self._tokens))
        while self._entries:
            start = len(self._tokens)
            match_lengths = [
                _count_common_prefix(tokens, entry.tokens) if entry.start <= start else 0
                for entry in self._entries
            ]
            end = max(match_lengths)
            if end <= start:
                break
            entry = self._entries.pop(match_lengths.index(end))
            restored = entry.kv_cache[:, :, :, start - entry.start : end - entry.start]
            self._workspace[:, :, :, start:end] = restored
            self._tokens = tokens[:end]
            if len(entry.tokens) - end >= MIN_SWAP_TOKENS:  # the rest belongs to another prompt
                self._entries.append(entry)
        while (
            len(self._entries) > MAX_ENTRIES
            or sum(entry.kv_cache.nbytes for entry in self._entries) > MAX_SWAP_BYTES
        ):
            del self._entries[0]

    def _swap_out(self, start: int) -> None:
        """Truncate the workspace to `start` tokens, and add the removed suffix to the LRU list."""
        suffix = self._workspace[:, :, :, start : len(self._tokens)]
        if suffix.shape[3] >= MIN_SWAP_TOKENS:
            dtype = torch.bfloat16 if self.model.stores_bf16 else self.model.dtype
            suffix = suffix[
                :, :, :, : MAX_SWAP_BYTES // (suffix[:, :, :, 0].numel() * dtype.itemsize)
            ]
            tokens = self._tokens[: start + suffix.shape[3]]
            self._entries.append(_CacheEntry(tokens, start, suffix.to(dtype, copy=True)))
        self._tokens = self._tokens[:start]

    def _shift_context(self, tokens: list[int], omitted: OmittedSpan) -> None:
        offset = omitted.offset
        for entry in reversed(self._entries):
            if entry.tokens[:offset] != tokens[:offset]:
                continue
            distance = _find_shift_distance(entry.tokens[offset:], omitted.tokens, tokens[offset:])
            source = offset + distance
            count = _count_common_prefix(entry.tokens[source:], tokens[offset:])
            if not distance or source < entry.start or offset + count <= len(self._tokens):
                continue
            # RoPE is a rotation by position, so rotating keys backwards moves them.
            cos, signed_sin = self.model.cos[distance], -self.model.signed_sin[distance]
            shifted = entry.kv_cache[:, :, :, source - entry.start :][:, :, :, :count]
            target = self._workspace[:, :, :, offset : offset + count].copy_(shifted)
            for keys in target[:, 0]:
                keys.copy_(apply_rope(keys, cos, signed_sin))
            self._tokens = tokens[: offset + count]
            self._entries = [other for other in self._entries if other is not entry]
            return


def _find_shift_distance(cached: list[int], omitted: list[int], remaining: list[int]) -> int:
    """Return n such that `cached` starts with the last n of `omitted`, then `remaining`, or 0."""
    head = remaining[:MIN_SWAP_TOKENS]
    for distance in range(1, min(len(omitted), len(cached)) + 1):
        is_aligned = cached[distance : distance + MIN_SWAP_TOKENS] == head
        if is_aligned and cached[:distance] == omitted[-distance:]:
            return distance
    return 0


def _count_common_prefix(first: list[int], second: list[int]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])
