"""Strings for /privacy, /iam, /forgetme and /forget."""

from bot.config import RecentSettings
from bot.store.casts import Cast
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.formatting import format_duration
from bot.strings.keyboards import Screen, create_button
from lm.schema import ModelVersion

ERASE_LABEL = "Erase for good"
IAM_USAGE = "Send /iam and your name, as /personas shows it."
FORGET_USAGE = "Send /forget and a name from /people."
NO_SUCH_NAME = "I cannot tell who that is; use the whole name, as /personas shows it."
ANONYMOUS_SENDER_REJECTED = "Send that under your own name, not as the group or a channel."
CLAIM_FORWARDED = "An admin has to confirm that."
CLAIM_SUPERSEDED = "They have corrected that since; answer their newer request."
TOO_MANY_CLAIMS = "I have passed on three of those already; try again in an hour."
ALREADY_FORGOTTEN = "You are forgotten already, and I have erased what you have written since."
CLAIM_REJECTED = "Not confirmed, so nothing has changed."
LIVE_MESSAGES_ERASED = (
    "I have erased the messages that I kept of yours. I do not know which person in the exported "
    "chat you are, so an admin has to have me forget them."
)
NOTHING_STORED = "I have erased the messages that I kept of yours, and have no exported chat."
OTHER_EXPORTS_FORWARDED = "An admin has to check whether you are in my other exported chats."
NO_ADMIN_REACHED = "I cannot reach one just now; try again later."
BUTTON_OWNER_MISMATCH = "That button is someone else's; send /forgetme for your own."
NO_LINKED_PERSON = "You are not linked to anyone whom I still remember."
RETRAIN_STAGE = "Learning afresh without someone"
CANNOT_CANCEL = "Someone had their messages erased, and I have no model until this training ends."


def format_privacy_notice(recent: RecentSettings) -> str:
    return (
        "All that I keep is on my owner's computers.\n\n"
        "• Exported chats that an admin gave me, until an admin removes them.\n"
        "• Models trained on those, until newer ones replace them. Phone numbers, addresses for "
        "e-mail, links and passwords are taken out first, but a model still learns what people "
        "said about their lives.\n"
        f"• This chat's last {recent.messages:,} messages, with who sent them, for "
        f"{recent.days:g} days at most. They are context for my replies. An administrator's /reset "
        "erases them.\n"
        "• For training, your new messages in a group, only if you pressed Agree under /learn "
        "there, and until you take that back.\n"
        "• Facts told with /remember, and players' first names and scores in /game.\n"
        "• Of a chat that is not allowed, only its id.\n\n"
        "/iam NAME tells me who you are in the export. /forgetme, in any chat, erases your "
        "messages and every model that saw them."
    )


def build_claim_screen(
    cast: Cast, cast_name: str | None, person: Person, user_id: int, name: str
) -> Screen:
    user = _format_user(user_id, name)
    text = f"{user} says that they are {person.name}{_format_cast_suffix(cast_name)}."
    if person.telegram_id and person.telegram_id != user_id:
        text += f" {person.name} is now linked to another user, {person.telegram_id}."
    text += " If you confirm, they can have me forget that person for good."
    confirm_button = create_button(
        "Confirm", callbacks.ApproveLinkCallback(cast.id, person.id, user_id)
    )
    return Screen(
        escape_entities(text),
        [[confirm_button, create_button("No", callbacks.RejectLinkCallback(user_id, person.id))]],
    )


def format_link_confirmation(person: Person) -> str:
    return f"Confirmed: this Telegram user is {escape_entities(person.name)}."


def build_unlinked_erasure_screen(
    cast_labels: dict[Cast, str | None], user_id: int, name: str
) -> Screen:
    text = (
        f"{_format_user(user_id, name)} asks to be forgotten, and their live messages are erased. "
        "If they are one of the people in an exported chat, pick them and press Forget."
    )
    buttons = [
        [
            create_button(
                f"Pick the person{_format_cast_suffix(label)}…",
                callbacks.ListPeopleCallback(cast.id, page=0),
            )
        ]
        for cast, label in cast_labels.items()
    ]
    return Screen(escape_entities(text), buttons)


def build_self_erasure_screen(user_id: int) -> Screen:
    """Build the confirmation of /forgetme. It has no name, which may be from another circle."""
    text = (
        "This erases all that you wrote, in every chat that I have, and every model that saw it. "
        "Later imports will leave you out. It cannot be undone."
    )
    return Screen(text, [[create_button(ERASE_LABEL, callbacks.EraseSelfCallback(user_id))]])


def format_erasure_warning(person: Person) -> str:
    return (
        f"This erases all that {person.name} wrote, and every model that saw it. Later imports "
        "will leave them out. It cannot be undone."
    )


def build_erasure_confirmation_screen(
    person: Person, confirm_data: callbacks.CallbackData
) -> Screen:
    return Screen(
        escape_entities(format_erasure_warning(person)),
        [[create_button(ERASE_LABEL, confirm_data)]],
    )


def format_erasure_result(name: str | None, is_retraining: bool) -> str:
    text = f"{escape_entities(name)} is forgotten." if name else "You are forgotten."
    return f"{text} I am learning afresh without those messages." if is_retraining else text


def format_partial_erasure_result(name: str | None) -> str:
    return (
        f"All that {escape_entities(name or 'you')} wrote is erased, and I have stopped answering. "
        "The models will be deleted as soon as I can reach the machine that holds them."
    )


def format_retrain_pending(minutes: float) -> str:
    return (
        "Someone had their messages erased, so I am learning afresh without them. That takes "
        f"up to {format_duration(60 * minutes)}."
    )


def format_retrain_result(cast_name: str | None, version: ModelVersion) -> str:
    cast_suffix = escape_entities(_format_cast_suffix(cast_name))
    return (
        f"Someone{cast_suffix} had their messages erased. Version {version.name} was trained "
        "without them, and is live now."
    )


def format_retrain_failure(cause: str) -> str:
    return f"Messages were erased, and learning afresh failed. {cause} I will keep trying."


def _format_user(user_id: int, name: str) -> str:
    return f"{name} (id {user_id})"


def _format_cast_suffix(cast_name: str | None) -> str:
    return f" in “{cast_name}”" if cast_name else ""
