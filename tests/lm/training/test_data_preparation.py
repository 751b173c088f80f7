import pytest

from lm.schema import Message
from lm.training import holdout
from lm.training.batches import BatchLoader
from lm.training.holdout import SplitIndex
from lm.training.loss import IGNORE_INDEX
from lm.training.model_sizing import make_plan, truncate_history
from tests.support.factories import make_history


def split_messages(messages, split_index):
    return holdout.split_dataset(messages, holdout.compute_message_keys(messages), split_index)


def get_split_timestamps(messages, split_index):
    split = split_messages(messages, split_index)
    return [
        {message.time for message in holdout.flatten_conversations(subset)}
        for subset in (split.held_out, split.training)
    ]


def test_entire_conversations_are_held_out_across_history():
    messages = make_history(4000).messages
    held_out, trained = get_split_timestamps(messages, SplitIndex())
    assert (
        not held_out & trained and len(held_out | trained) == 4000 and 150 <= len(held_out) <= 250
    )
    for conversation in holdout.split_into_conversations(messages):
        assert len({message.time in held_out for message in conversation}) == 1
    assert min(held_out) < messages[1000].time and max(held_out) > messages[3000].time
    assert messages[-1].time in trained


def test_split_is_stable_when_history_changes():
    messages, split_index = make_history(4000).messages, SplitIndex()
    held_out, trained = get_split_timestamps(messages[1000:1500], split_index)
    renumbered = [message._replace(person=message.person + 7) for message in messages]
    later_held_out, later_trained = get_split_timestamps(renumbered, split_index)
    assert held_out < later_held_out and trained < later_trained


def test_split_is_stable_as_untimestamped_chat_grows():
    messages, split_index = [Message(1, f"line {number}") for number in range(1000)], SplitIndex()
    held_out, trained = set(), set()
    for count in 30, 31, 70, 150, 1000:
        split = split_messages(messages[:count], split_index)
        held_out |= {message.text for message in holdout.flatten_conversations(split.held_out)}
        trained |= {message.text for message in holdout.flatten_conversations(split.training)}
    assert held_out and not held_out & trained


@pytest.mark.parametrize("count", [30, 1000])
def test_chat_without_timestamps_is_split(count):
    split = split_messages([Message(1, f"line {number}") for number in range(count)], SplitIndex())
    assert 0 < len(holdout.flatten_conversations(split.held_out)) <= count / 10


def test_two_person_chat_includes_guest_examples(transcript):
    messages = [message for message in make_history(2000).messages if message.person != 3]
    tokens = (
        BatchLoader(messages, transcript, batch_size=4, bpe_dropout=0.1)
        .build_epoch()
        .flatten()
        .tolist()
    )
    guest_count, message_count = (
        tokens.count(transcript.special_tokens.guest[0]),
        tokens.count(transcript.special_tokens.end),
    )
    assert 0.03 < guest_count / message_count < 0.15


def test_single_persona_masks_other_speakers_targets(transcript):
    tokens, targets = (
        BatchLoader(make_history().messages, transcript, batch_size=1, only_person=2)
        .build_epoch()
        .unbind(1)
    )
    assert "TEA" in transcript.decode(tokens.flatten().tolist())
    target_text = transcript.decode(targets[targets != IGNORE_INDEX].tolist())
    assert "tea" in target_text and "TEA" not in target_text
    counts = BatchLoader(
        make_history().messages, transcript, batch_size=1, only_person=2
    ).count_targets(500)
    assert "TEA" not in transcript.decode(counts.nonzero().flatten().tolist())


def test_loader_tracks_covered_messages(transcript):
    messages = [Message(1, f"tea {number} soup") for number in range(100)]
    batches = BatchLoader(messages, transcript, 2)
    batch_text = transcript.decode(next(iter(batches))[:, 0].flatten().tolist())
    assert (
        sum(messages[index].text not in batch_text for index in batches.get_covered_indices(1)) <= 2
    )  # truncated by a window
    assert 0 < len(batches.get_covered_indices(1)) < 30 and batches.get_covered_indices(99) == set(
        range(100)
    )


def test_plan_scales_with_data_and_compute():
    laptop, gpu = 5e13, 1e17
    small, large = make_plan(10**5, laptop), make_plan(10**7, laptop)
    assert small.vocab_size < large.vocab_size and small.bpe_dropout > large.bpe_dropout
    assert (
        make_plan(10**7, laptop / 50).hidden_size
        <= large.hidden_size
        < make_plan(10**7, gpu).hidden_size
    )
    assert make_plan(10**5, gpu).hidden_size == small.hidden_size


def test_truncation_keeps_newest_messages():
    messages = [Message(1, f"{number:1000}") for number in range(5000)]
    truncated = truncate_history(messages, flops=1e9)
    assert 0 < len(truncated) < 5000 and truncated[-1] == messages[-1]
    assert truncate_history(messages, flops=1e15) == messages
