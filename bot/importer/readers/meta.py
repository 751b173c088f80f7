"""Detects the notices and edits that Messenger and Instagram export as ordinary messages."""

import re
from array import array

from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.sender_labels import clean_name

APP_NAME = "Messenger or Instagram"
DELETED_ACCOUNT_NAME = "Deleted Account"
EDITED_SUFFIX = " (edited)"
EDIT_WINDOW_SECONDS = 15 * 60
MAX_NOTICE_LENGTH = 500
SECOND_PERSON_PRONOUNS = {"You", "Vous", "Tu", "Tú", "Du", "Você"}
ATTACHMENT = (
    r"(?:sent an attachment|(?:a|avez|as) envoyé une pièce jointe|envi(?:ó|aste) un archivo adjunto"
    r"|ha(?:s)?t einen Anhang gesendet|enviou um anexo|hai? inviato un allegato)\."
)
# Only the app generates these phrases, so an unknown subject before one is a nickname.
SYSTEM_PHRASES = (
    rf"{ATTACHMENT}|(?:liked a message|(?:a|avez) aimé un message|le gustó un mensaje"
    r"|curtiu uma mensagem|reacted \W{1,12} to your message"
    r"|reaccionó (?:con )?\W{1,12} a tu mensaje"
    r"|(?:a|avez) réagi (?:avec |par )?\W{1,12} à (?:votre|ton) message"
    r"|reagiu com \W{1,12} à sua mensagem|hat mit \W{1,12} auf deine Nachricht reagiert)\.? ?"
)
# Users can also write these phrases, so they are notices only if the subject is the sender.
ACTION_PHRASES = (
    r"unsent a message\.?|shared a story\.|pinned a message\.|reacted \S+ to your message ?"
    r"|sent a (?:live )?location\.|created the group\."
    r"|created a poll: .*|(?:voted|changed (?:their|your) vote|removed (?:their|your) vote) "
    r'(?:for|to) ".*" in the poll.*|(?:left|joined) the (?:group|call|video chat|video call)\.'
    r"|(?:added|removed) .* (?:to|from) the group\.|named the group .*\.|changed the group photo\."
    r"|changed the theme to .*|set the (?:quick reaction|emoji) to .*\."
    r"|set (?:the|your|his own|her own|their own) nickname "
    r"(?:(?:for .*? )?to (?P<nickname>.*)|.*)\."
    r"|started an? (?:call|video chat|audio call)\.?|missed (?:a|your) (?:video )?call.*\."
    r"|(?:(?:(?:just )?scored|set a new personal best of) \d[\d,.]*(?: points?)?"
    r"|moved up the leaderboard|(?:is|are) now in first place|challenged you) (?:in|playing) .+\."
)
NOTICE = re.compile(
    rf"(?P<subject>\S++(?: \S++){{0,5}}?) (?:(?P<system_phrase>{SYSTEM_PHRASES})|{ACTION_PHRASES})"
)
SUBJECTLESS_NOTICE = re.compile(
    rf"(?=[A-Z])(?i:{SYSTEM_PHRASES})|This poll is no longer available\."
    r"|You are now connected on Messenger\.?|The (?:video )?(?:call|chat) ended\."
)
ATTACHMENT_NOTICE = re.compile(rf"(?:.{{1,60}} )?(?i:{ATTACHMENT})")
NON_NICKNAME_SUBJECT = re.compile(
    r"(?:I|He|She|It|We|They|Who|My|Your|His|Her|Our|The|Someone|Somebody|Nobody|Il|Elle|On|Qui"
    r"|M(?:on|a|i)|T(?:on|a)|Él|Ella|Er|Sie|Ele|Ela)\b|.*[,:?!]"
)


def is_attachment_notice(sender: str, text: str, is_share: bool) -> bool:
    """Return whether the app generated `text`, in any language, for an attachment or share."""
    if ATTACHMENT_NOTICE.fullmatch(text):
        return True
    name = next((name for name in _get_name_variants(sender) if text.startswith(f"{name} ")), None)
    if not is_share or not name:
        return False
    predicate = text[len(name) :]
    return predicate.endswith((".", "。")) and predicate.count(" ") <= 4


def _get_name_variants(sender: str) -> tuple[str, str]:
    """Return the full name and the first name of `sender`."""
    return sender, sender.partition(" ")[0]


def remove_notices_and_apply_edits(chat: ExportedChat, has_edit_rows: bool = True) -> None:
    """Remove the notices from the complete thread `chat`.

    If `has_edit_rows` is true, each edit replaces the text of its sender's previous message,
    provided that it is within `EDIT_WINDOW_SECONDS`.
    """
    notice_indices, edit_indices = _find_notices_and_edits(chat)
    if not (notice_indices or (edit_indices and has_edit_rows)):
        return
    retained_indices = array("I")
    last_index_by_speaker: dict[int, int] = {}
    for index, speaker in enumerate(chat.speakers):
        if index in notice_indices:
            continue
        if has_edit_rows and index in edit_indices:
            text = chat.texts[index].removesuffix(EDITED_SUFFIX)
            original_index = last_index_by_speaker.get(speaker)
            if (
                original_index is not None
                and chat.times[index] - chat.times[original_index] <= EDIT_WINDOW_SECONDS
            ):
                chat.texts[original_index] = text
                continue
            chat.texts[index] = text
        retained_indices.append(index)
        last_index_by_speaker[speaker] = index
    chat.keep_messages(retained_indices)
    if notice_indices:
        chat.skipped[SkipReason.NOTICE] += len(notice_indices)


def _find_notices_and_edits(chat: ExportedChat) -> tuple[set[int], set[int]]:
    """Return the indices of the notices and the indices of the edits in `chat`."""
    notice_indices: set[int] = set()
    edit_indices: set[int] = set()
    nicknames: set[str] = set()
    unknown_subjects: list[tuple[int, str]] = []
    names_by_speaker = [_get_name_variants(sender.label) for sender in chat.senders]
    member_names = {name for variants in names_by_speaker for name in variants}
    for index, text in enumerate(chat.texts):
        if text.endswith(EDITED_SUFFIX) and text.removesuffix(EDITED_SUFFIX).strip():
            edit_indices.add(index)
            continue
        if len(text) > MAX_NOTICE_LENGTH:
            continue
        if SUBJECTLESS_NOTICE.fullmatch(text):
            notice_indices.add(index)
            continue
        match = NOTICE.fullmatch(text)
        if not match:
            continue
        subject = clean_name(match["subject"])
        sender_names = names_by_speaker[chat.speakers[index]]
        if subject in SECOND_PERSON_PRONOUNS or subject.removeprefix("A ") in sender_names:
            notice_indices.add(index)
        elif subject not in member_names:
            unknown_subjects.append((index, subject))
            could_be_nickname = not (subject[:1].islower() or NON_NICKNAME_SUBJECT.match(subject))
            if match["system_phrase"] and could_be_nickname:
                nicknames.add(subject)
        if match["nickname"]:
            nicknames.add(match["nickname"])
    notice_indices.update(index for index, subject in unknown_subjects if subject in nicknames)
    return notice_indices, edit_indices
