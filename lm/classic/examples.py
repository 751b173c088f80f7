"""Training and scoring examples for classic models, as slices of a tokenized transcript."""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lm.classic.networks import PADDING, ClassicNetwork
from lm.training.loss import IGNORE_INDEX
from lm.transcript import TokenizedTranscript


class SequenceExample(NamedTuple):
    input_slice: slice  # each input token predicts the next token
    source_slice: slice = slice(0, 0)  # encoder input
    context_length: int = 0  # number of leading predictions excluded from the loss


def sample_random_windows(
    rendered: TokenizedTranscript, window: int, gap_token: int
) -> list[SequenceExample]:
    last_index = len(rendered.tokens) - 1
    starts = random.choices(range(max(1, last_index + 1 - window)), k=1 + last_index // window)
    return [SequenceExample(slice(start, min(start + window, last_index))) for start in starts]


def split_dialogues(
    rendered: TokenizedTranscript, window: int, gap_token: int
) -> list[SequenceExample]:
    """Split the transcript at each `gap_token`, and between messages where `window` is exceeded.

    The split points inside a dialogue are random. Otherwise the model would memorize a small chat
    by the position of each character.
    """
    starts = rendered.starts
    gap_indices = [
        index for index, start in enumerate(starts[1:-1], 1) if rendered.tokens[start] == gap_token
    ]
    examples = []
    for index, end_index in pairwise([0, *gap_indices, len(starts) - 1]):
        while index < end_index:
            start = starts[index]
            if starts[end_index] - start <= window + 1:
                token_budget = 1 + window
            else:
                token_budget = 1 + random.randint(window // 2, window)
            split_index = bisect_right(starts, start + token_budget, lo=index, hi=end_index + 1) - 1
            next_index = max(index + 1, split_index)
            end = min(starts[next_index] - 1, start + window)
            examples.append(SequenceExample(slice(start, end)))
            index = next_index
    return examples


def create_reply_pairs(
    rendered: TokenizedTranscript, window: int, gap_token: int
) -> list[SequenceExample]:
    """Return one example per message, with the previous message as the encoder input."""
    message_count = len(rendered.text_starts)
    return [
        next(_generate_reply_examples(rendered, index, window)) for index in range(message_count)
    ]


def create_scoring_examples(
    rendered: TokenizedTranscript, first_index: int, network: ClassicNetwork
) -> list[SequenceExample]:
    """Return examples that predict each token from message `first_index` onward exactly once.

    No prediction has more context than it would have during generation.
    """
    window = network.size.window
    starts = rendered.starts
    if network.has_encoder:
        examples: list[SequenceExample] = []
        for index in range(first_index, len(starts) - 1):
            examples.extend(_generate_reply_examples(rendered, index, window))
        return examples
    position = max(0, starts[first_index] - 1)
    return list(
        _generate_sliding_windows(
            min_start=0, position=position, stop=starts[-1] - 1, window=window
        )
    )


def _generate_reply_examples(
    rendered: TokenizedTranscript, index: int, window: int
) -> Iterator[SequenceExample]:
    """Yield the encoder-decoder examples that cover message `index`.

    The decoder input starts at the previous message's end token. For the first message, the only
    context is its gap token.
    """
    start = max(1, rendered.starts[index])
    end = rendered.starts[index + 1]
    previous_start = rendered.starts[max(0, index - 1)]
    source_slice = slice(max(previous_start, start - window), start)
    for example in _generate_sliding_windows(
        min_start=start - 1, position=start - 1, stop=end - 1, window=window
    ):
        yield example._replace(source_slice=source_slice)


def _generate_sliding_windows(
    min_start: int, position: int, stop: int, window: int
) -> Iterator[SequenceExample]:
    while position < stop:
        start = max(min_start, position - window // 2)
        end = min(start + window, stop)
        yield SequenceExample(slice(start, end), context_length=position - start)
        position = end


def compute_logits(
    network: ClassicNetwork, examples: Sequence[SequenceExample], tokens: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Return logits [N, V] and labels [N] for the N scored positions of `examples`.

    `targets` equals `tokens`, with UNSCORED at the positions excluded from the loss.
    """

    def pad_rows(rows: list[Tensor], padding: int = PADDING) -> Tensor:
        return pad_sequence(rows, batch_first=True, padding_value=padding).to(network.device)

    labels = pad_rows([targets[1:][example.input_slice] for example in examples], IGNORE_INDEX)
    context_lengths = torch.tensor(
        [[example.context_length] for example in examples], device=network.device
    )
    positions = torch.arange(labels.shape[1], device=labels.device)
    loss_mask = (labels != IGNORE_INDEX) & (positions >= context_lengths)
    sources = pad_rows([tokens[example.source_slice] for example in examples])
    inputs = pad_rows([tokens[example.input_slice] for example in examples])
    hidden = network(sources, inputs)
    return network.head(hidden[loss_mask]), labels[loss_mask]
