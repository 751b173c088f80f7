from itertools import pairwise

from bot.conversation.responder import SCENE_MESSAGE_COUNT


def test_terminal_scene_alternates_speakers(trained_program):
    lines = trained_program.run(
        "chat", "--as", "bo", input="/scene cake\n/scene\n"
    ).stdout.splitlines()
    prefixes = [line.partition(": ")[0] for line in lines]
    speakers = [name for name in prefixes if name in ("Ada Loud", "bo")]
    assert len(speakers) == 2 * SCENE_MESSAGE_COUNT
    assert all(current != following for current, following in pairwise(speakers))
