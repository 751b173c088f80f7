"""Decoding strategies. Each returns candidate token sequences, best first."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import torch
from torch import Tensor

from lm.engine.sampling import BANNED_PROB, sample_tokens
from lm.schema import SamplingParams

MIN_END_PROBABILITY = 0.03

# Maps B prefixes of equal length to next-token log-probabilities [B, V], -inf for banned tokens.
NextLogprobs = Callable[[list[list[int]]], Awaitable[Tensor]]
DecodingStrategy = Callable[[NextLogprobs, int, SamplingParams], Awaitable[list[list[int]]]]


def find_repeating_tokens(tokens: list[int], ngram_size: int) -> list[int]:
    """Return the next tokens that would repeat an n-gram of `ngram_size` already in `tokens`."""
    suffix = tokens[1 - ngram_size :]
    return [
        tokens[index]
        for index in range(ngram_size - 1, len(tokens))
        if tokens[index + 1 - ngram_size : index] == suffix
    ]


async def decode_by_sampling(
    get_next_logprobs: NextLogprobs, end_token: int, sampling: SamplingParams
) -> list[list[int]]:
    tokens: list[int] = []
    while len(tokens) < sampling.max_tokens and tokens[-1:] != [end_token]:
        logprobs = await get_next_logprobs([tokens])
        tokens += sample_tokens(
            logprobs.exp().masked_fill(logprobs.isinf(), BANNED_PROB), [sampling]
        )
    return [tokens]


async def decode_greedy(
    get_next_logprobs: NextLogprobs, end_token: int, sampling: SamplingParams
) -> list[list[int]]:
    """Decode greedily, but stop once `end_token` has a probability of MIN_END_PROBABILITY or more.

    A space is almost always more probable than `end_token`, so a pure argmax would not terminate.
    """

    async def get_end_biased_logprobs(prefixes: list[list[int]]) -> Tensor:
        logprobs = (await get_next_logprobs(prefixes)).clone()
        logprobs[logprobs[:, end_token].exp() >= MIN_END_PROBABILITY, end_token] = 0
        return logprobs

    return await decode_by_sampling(
        get_end_biased_logprobs, end_token, replace(sampling, temperature=0)
    )


async def decode_beam_search(
    get_next_logprobs: NextLogprobs, end_token: int, sampling: SamplingParams
) -> list[list[int]]:
    """Run beam search with a width of `sampling.candidates`; a width of 1 is greedy decoding.

    Results are ranked by mean log-probability per token.
    """
    beams: list[list[int]] = [[]]
    beam_scores = torch.zeros(1)
    finished: list[tuple[float, list[int]]] = []
    while beams:
        scores = beam_scores[:, None] + await get_next_logprobs(beams)  # [B, V]
        beam_width = min(sampling.candidates - len(finished), int(scores.isfinite().sum()))
        top_scores, flat_indices = scores.flatten().topk(beam_width)
        active_beams = []
        active_rows = []
        for row, flat_index in enumerate(flat_indices.tolist()):
            beam_index, token = divmod(flat_index, scores.shape[1])
            beam = [*beams[beam_index], token]
            if token == end_token or len(beam) >= sampling.max_tokens:
                finished.append((float(top_scores[row]) / len(beam), beam))
            else:
                active_beams.append(beam)
                active_rows.append(row)
        beams = active_beams
        beam_scores = top_scores[active_rows]
    return [beam for _, beam in sorted(finished, reverse=True)]
