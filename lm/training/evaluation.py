"""Evaluation for the training report, besides the loss: style accuracy and sample replies."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from statistics import fmean
from typing import Protocol

from lm.ngrams.style_classifier import StyleClassifier
from lm.redaction import REDACTION_MARK
from lm.reply.output_filter import OutputFilter
from lm.schema import Message, ReplyRequest, SampleReply, SamplingParams, StyleAccuracy
from lm.training.dataset import TrainingDataset

SAMPLE_COUNT = 4
SAMPLE_CONTEXT_MESSAGES = 5
MAX_PROMPT_LENGTH = 150  # characters of the message that a sample replies to
MIN_STYLE_TEST_MESSAGES = 5
SAMPLING_PARAMS = SamplingParams(auto_fields=("temperature", "min_p"))
log = logging.getLogger(__name__)


class SampleGenerator(Protocol):
    output_filter: OutputFilter

    async def reply(self, request: ReplyRequest) -> list[Message]: ...


def estimate_sampling_seconds(tokens_per_second: float) -> float:
    """Return the time that `generate_samples` needs at a prefill speed of `tokens_per_second`."""
    return 2 + 3000 / tokens_per_second


def evaluate_styles(
    classifier: StyleClassifier, personas: list[int], held_out: Sequence[Message]
) -> list[StyleAccuracy]:
    """Return each persona's pairwise accuracy on `held_out`.

    That is how often `classifier` scores the author of a message above one other persona.
    """
    accuracies: dict[int | None, list[float]] = {person: [] for person in personas}
    for person, text, *_ in held_out:
        if person in accuracies and person in classifier.personas and len(classifier.personas) > 1:
            scores = classifier.score_text(text)
            author_score = scores.pop(person)
            accuracies[person].append(fmean(author_score > score for score in scores.values()))
    results = []
    for persona in personas:
        has_enough_messages = len(accuracies[persona]) >= MIN_STYLE_TEST_MESSAGES
        results.append(
            StyleAccuracy(persona, fmean(accuracies[persona]) if has_enough_messages else None)
        )
    return results


def build_sample_requests(
    personas: list[int], dataset: TrainingDataset, private_terms: list[str]
) -> list[ReplyRequest]:
    """Return reply requests for random held-out messages, assigned to `personas` round-robin."""
    contexts = [
        list(conversation.messages[max(0, index + 1 - SAMPLE_CONTEXT_MESSAGES) : index + 1])
        for conversation in dataset.split.held_out
        for index, message in enumerate(conversation.messages)
        if len(message.text) <= MAX_PROMPT_LENGTH and REDACTION_MARK not in message.text
    ]
    selected_contexts = random.Random(0).sample(contexts, min(SAMPLE_COUNT, len(contexts)))
    requests = []
    for index, context in enumerate(selected_contexts):
        speakers = [person for person in personas if person != context[-1].person] or personas
        request = ReplyRequest(
            context=context,
            speakers=[speakers[index % len(speakers)]],
            sampling=SAMPLING_PARAMS,
            max_messages=1,
            private_terms=private_terms,
        )
        requests.append(request)
    return requests


def generate_samples(
    make_generator: Callable[[Executor], SampleGenerator],
    requests: list[ReplyRequest],
    timeout_seconds: float,
) -> tuple[list[SampleReply], OutputFilter | None]:
    """Return the replies that finish within `timeout_seconds`, and the generator's output filter.

    Errors are not raised, because they would discard a finished training.
    """
    samples: dict[int, SampleReply] = {}

    async def generate_sample(generator: SampleGenerator, index: int) -> None:
        request = requests[index]
        (reply,) = await generator.reply(request)
        samples[index] = SampleReply(request.context[-1].text, request.speakers[0], reply.text)

    async def generate_all(generator: SampleGenerator) -> None:
        coroutines = (generate_sample(generator, index) for index in range(len(requests)))
        with suppress(TimeoutError):
            results = asyncio.gather(*coroutines, return_exceptions=True)
            await asyncio.wait_for(results, timeout_seconds)

    output_filter = None
    with ThreadPoolExecutor(1) as executor:
        try:
            generator = make_generator(executor)
            output_filter = generator.output_filter
            asyncio.run(generate_all(generator))
        except Exception:
            log.exception("Failed to generate sample replies for the report.")
    return [samples[index] for index in sorted(samples)], output_filter
