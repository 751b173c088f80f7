"""Inserts memories before some questions in the training data, so that a base learns to use them.

Each set has the persona's message that shares the most rare words with the real answer, plus random
distractors. This trains the model to select a fact and paraphrase it.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from lm.ngrams.tokenize import split_words
from lm.schema import Memory, Message
from lm.transcript import Transcript

# The probability that a question gets memories, with and without a relevant message.
RELEVANT_MEMORY_PROBABILITY = 0.5
DISTRACTORS_ONLY_PROBABILITY = 0.08
MAX_DISTRACTORS = 3
MAX_DOCUMENT_FREQUENCY = 0.01  # a word in a larger fraction of the messages is not topical
MIN_SHARED_IDF = 9.0  # nats
CONTEXT_MESSAGE_COUNT = 10  # messages this close before the answer are already in the context


class MemorySampler:
    def __init__(self, messages: Sequence[Message], transcript: Transcript) -> None:
        self._messages = messages
        self._transcript = transcript
        self._word_sets = [set(split_words(message.text)) for message in messages]
        self._indices_by_word: dict[str, list[int]] = defaultdict(list)
        self._indices_by_person: dict[int | None, list[int]] = defaultdict(list)
        for index, message in enumerate(messages):
            self._indices_by_person[message.person].append(index)
            for word in self._word_sets[index]:
                self._indices_by_word[word].append(index)

    def sample_memories(
        self, messages: Sequence[Message], rng: random.Random
    ) -> dict[int, list[int]]:
        """Return memory tokens, keyed by the index of the message that they precede.

        `messages` must be the constructor's messages, optionally with speakers relabeled as guests.
        """
        tokens_by_index = {}
        for index in range(1, len(messages)):
            question, answer = messages[index - 1], messages[index]
            if "?" not in question.text or answer.person in (None, question.person):
                continue
            relevant = self._find_relevant_indices(index)
            if rng.random() < (
                RELEVANT_MEMORY_PROBABILITY if relevant else DISTRACTORS_ONLY_PROBABILITY
            ):
                distractor_count = rng.randint(1, MAX_DISTRACTORS)
                distractors = rng.choices(
                    self._indices_by_person[answer.person], k=distractor_count
                )
                selected = [other for other in {*relevant, *distractors} if other != index]
                memories = [Memory(self._messages[other], None, 1) for other in selected]
                rng.shuffle(memories)
                tokens_by_index[index - 1] = self._transcript.build_memory_note(
                    answer.person, memories
                )
        return tokens_by_index

    def _find_relevant_indices(self, index: int) -> list[int]:
        """Return at most one index: the same person's message with the highest shared IDF."""
        message_count = len(self._messages)
        person = self._messages[index].person
        shared_idf: Counter[int] = Counter()
        for word in self._word_sets[index]:
            indices = self._indices_by_word[word]
            if len(indices) <= max(2, MAX_DOCUMENT_FREQUENCY * message_count):
                idf = round(math.log(message_count / len(indices)))
                shared_idf.update(dict.fromkeys(indices, idf))
        return [
            other
            for other, idf in shared_idf.most_common()
            if idf >= MIN_SHARED_IDF
            and self._messages[other].person == person
            and not index - CONTEXT_MESSAGE_COUNT <= other <= index
        ][:1]
