"""Strings and screens for /learn."""

from bot.store.live_imports import LiveImport
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.formatting import pluralize
from bot.strings.keyboards import Screen, create_button

WITHDRAW_BUTTON = create_button("Take it back", callbacks.LearningOptOutCallback())
USAGE = "Send /learn, /learn on or /learn off."
GROUPS_ONLY = "I learn only in groups; send /learn there."
DEMO_NOT_SUPPORTED = "This group talks to the sample, which never learns real messages."
LEARNING_DISABLED = (
    "I do not learn from this group. An admin of mine can change that with /learn on, and then "
    "each member decides for themselves.\n\nTake it back erases any messages of yours that I kept "
    "here earlier."
)
CONSENT_WITHDRAWN = (
    "Done. What I kept of yours here for learning is erased, and I keep no more. For exported "
    "chats, send /forgetme."
)
CONSENT_WITHDRAWN_RETRAINING = f"{CONSENT_WITHDRAWN} No model that had learnt it answers any more."
TRAINING_STAGE = "Learning a group's new messages"


def build_consent_screen(live_import: LiveImport | None) -> Screen:
    if live_import is None:
        return Screen(LEARNING_DISABLED, [[WITHDRAW_BUTTON]])
    text = (
        "I can learn from what you write here, to sound more like you. I keep the messages only of "
        "members who press Agree, and only from then on. They join the history that I am trained "
        "on, so they shape what I say in every chat that I serve, and I can recall them here.\n\n"
        "Take it back erases yours at any time. /learn shows these buttons again."
    )
    return Screen(
        text,
        [
            [
                create_button("Agree", callbacks.LearningOptInCallback(live_import.id)),
                WITHDRAW_BUTTON,
            ]
        ],
    )


def format_consent_confirmation(name: str, is_new: bool) -> str:
    text = f"Thank you. From now on I keep what you write here, as {name[:60]}."
    if is_new:
        text += " If you are in my history under another name, send /iam NAME."
    return text


def format_learning_status(
    live_import: LiveImport | None, member_count: int, training_threshold: int
) -> str:
    if live_import is None:
        return "Learning from this chat: no"
    member_text = pluralize(member_count, "member")
    message_text = pluralize(live_import.new_messages, "new message")
    return (
        f"Learning from this chat: yes, from {member_text} who agreed (/learn). "
        f"{message_text}; I train at {training_threshold:,}, once a day at most."
    )


def format_training_result(live_import: LiveImport, cast_name: str | None) -> str:
    cast_suffix = f" for “{escape_entities(cast_name)}”" if cast_name else ""
    message_text = pluralize(live_import.new_messages, "new message")
    return f"I trained by myself{cast_suffix}, on {message_text} from /learn."


def format_training_failure(cause: str) -> str:
    return f"Training on a group's new messages failed. {cause} I will try again every hour."
