"""Maps a reply that consists only of emoji or laughter to a Telegram reaction."""

import re

from telegram.constants import ReactionEmoji

from bot.conversation.content_filter import LAUGHTER_PATTERN

# Variation selectors and skin tones, which Telegram's list of reactions does not use.
EMOJI_MODIFIER_PATTERN = re.compile(r"[\ufe0f\U0001f3fb-\U0001f3ff]")
ALLOWED_REACTIONS = {EMOJI_MODIFIER_PATTERN.sub("", emoji) for emoji in ReactionEmoji}
# For each reaction, the similar emoji that Telegram does not allow as reactions.
SIMILAR_EMOJI = {
    "🤣": "😂😹💀",
    "😁": "😀😃😄😅😆🙂😊☺",
    "❤": "♥💕💖💗💙💚💛💜🧡🖤🤍🫶",
    "😢": "😞😔😥🙁☹🥺",
    "😱": "😮😲😳😯",
    "🎉": "🥳🎊🙌",
    "🤨": "🙄😒🧐",
    "🙈": "🤦",
    "🤪": "😜😝😛",
    "😡": "😠😤",
    "👌": "✅✔",
}
MAX_TEXT_LENGTH = 16


def find_reaction(text: str) -> str | None:
    """Return the reaction emoji equivalent to `text`, or None if it must be sent as a message."""
    text = EMOJI_MODIFIER_PATTERN.sub("", text.casefold()).strip(" !.")
    if not 0 < len(text) <= MAX_TEXT_LENGTH or re.search(r"\w", LAUGHTER_PATTERN.sub("", text)):
        return None
    first_character = text[0]
    if first_character.isalpha():
        return "🤣" if len(text) > len("haha") else "😁"
    if first_character in ALLOWED_REACTIONS:
        return first_character
    for reaction, similar_emoji in SIMILAR_EMOJI.items():
        if first_character in similar_emoji:
            return reaction
    return None
