"""Separates typed text from the lines that imessage-exporter adds to a message's body."""

import re

from bot.importer.readers.chat import SkipReason

TIMESTAMP = r"[A-Z][a-z]{2} \d\d, \d{4} +\d\d?:\d\d:\d\d [AP]M"
EDIT_HISTORY = re.compile(
    rf"\n{TIMESTAMP} .*(?:\n(?!{TIMESTAMP}).*)*\nEdited [\w, ]{{1,80}} later: "
)
EFFECTS = (
    "Confetti|Echo|Fireworks|Balloons|Heart|Lasers|Shooting Star|Sparkles|Spotlight|Slam|Loud"
    "|Gentle|Invisible Ink|Love|Celebration"
)
STICKER = r"(?:\w+ )?Sticker from .{1,100}(?::(?: .*)?| not found!)"
ATTACHMENT_PATH = (
    r"(?:(?:~?/|[A-Z]:\\)(?:.{0,300}[/\\])?)?(?:[Aa]ttachments|StickerCache|com\.apple\.\w+)[/\\].+"
    r"|(?:~?/|[A-Z]:\\).{0,300}[/\\][0-9a-f]{40}"  # A path inside an iPhone backup.
    r"|(?:/private)?/var/(?:folders|mobile|tmp)/.+\.\w{2,5}|~/Library/(?:Messages|SMS)/.+"
    # Only the name is written if the file could not be copied.
    r"|(?:IMG_\d{4,}|FullSizeRender|Audio Message)\.\w{3,4}|[\w-]{1,80}\.pluginPayloadAttachment"
)
SYSTEM_TEXT = re.compile(
    rf"\n(?:(?:Tapbacks|Reactions): ?(?:\n *(?:\S{{1,20}} by .+|{STICKER}))+(?:\n$)?"
    rf"|(?:{ATTACHMENT_PATH})(?:\nTranscription: .*)?|{STICKER}"
    r"|Attachment missing(?: name metadata)?!"
    rf"|Sent with (?:{EFFECTS})|com\.apple\.(?:MobileSMS\.expressivesend|messages\.effect)\.\w+"
    r"|(?:Started sharing|Stopped sharing|Shared) location!|.{1,60} unsent this message part.*!"
    r"|SharePlay Message\nEnded|FaceTime\nCall Ended|Unable to format \w+(?: message: .*|!)"
    r"|This message responded to an earlier message\.) ?$",
    re.MULTILINE,
)
DELETED_NOTICE = "This message was deleted from the conversation!"
SKIP_REASONS = {
    "location!": SkipReason.LOCATION,
    "Ended": SkipReason.CALL,
    " unsent ": SkipReason.DELETED,
}
TRANSLATION_SEPARATOR = re.compile(r"\nTranslated from: ?\n")
# Over SMS, the phone sends a reaction as text.
SMS_REACTION = re.compile(
    r"(?:Liked|Loved|Disliked|Laughed at|Emphasi[sz]ed|Questioned|Reacted \W{1,12} to"
    r"|Removed an? (?:like|heart|dislike|laugh|exclamation|question mark) from)"
    r" (?:“(?s:.*)”|an image|a movie|an attachment|an audio message)"
)
# An app's name is in title case or a bundle id. The excluded words start typed headings.
CARD_APP_NAME = (
    r"(?!(?:An?|The|This|My|Your|His|Her|Our|Their|New|Next|Last|First|Final|Full|Original|Quick"
    r"|Important|Urgent|Secret|Error|Text|Test|Voice|Forwarded|Another) message)"
    r"(?:(?:[A-Z\d#]|[a-z][A-Z])\S{0,30}(?: (?:[A-Z\d&]\S{0,30}|for|with|of|and|-)){0,5}"
    r"|\w+(?:\.[\w-]+){2,8})"
)
# Each pattern matches a whole body. Leading and trailing spaces are removed from its lines first.
CARDS = {
    SkipReason.LOCATION: re.compile(
        r"Find\sMy(?:: .*)?|Check\xa0In.*|Check In: Timer \w+"
        rf"|Check\sIn.*\n(?:Expected|Was expected|Checked in) at {TIMESTAMP}"
        r"|.+\nhttps?://maps\.apple(?:\.com)?/\S*(?:\n.+){2,10}"
    ),
    SkipReason.MEDIA: re.compile(
        rf"{CARD_APP_NAME} message:(?:\n.*){{0,12}}"
        r"|(?:Apple\s(?:Cash|Pay|Pay\sCash)) transaction: .*|(?:Fitness|Activity) message: .*"
        r"|Photo album: .*(?:https://\S+|\d+ (?:Photo|Video|Item)s?)"
        r"|Digital Touch (?:Message: .*|[A-Z]\w+(?: \(.*\))?(?:\n.*)*)"
        r"|(?:Lyrics:\n(?:.*\n)+|(?:.+\n){2,3})https://music\.apple\.com/\S+"
        r"|(?:.+\n){3,4}https://(?:apps|itunes)\.apple\.com/\S+"
    ),
    SkipReason.NOTICE: SMS_REACTION,
}
HANDWRITING = re.compile(r"[* \n]+")
MIN_HANDWRITING_LINES = 3
POLL_OPTION = re.compile(r"- .+ \((\d{1,4})\) ?((?:\n  - .+)*)(?:\n|\Z)")


def parse_body(body: str) -> str | SkipReason:
    """Return the user-written text of `body`, or a skip reason if it has only system text."""
    if body.startswith(DELETED_NOTICE):
        return SkipReason.DELETED
    text = "\n" + body.replace("\ufffc", "")  # U+FFFC marks the position of an attachment.
    if "\nEdited " in text:
        text = EDIT_HISTORY.sub("\n", text)
    text = SYSTEM_TEXT.sub("", text).strip("\n")
    if text:
        text = TRANSLATION_SEPARATOR.split(text, maxsplit=1)[-1]
        return _classify_card(text) or text
    if not body:
        return text
    return next(
        (reason for marker, reason in SKIP_REASONS.items() if marker in body), SkipReason.MEDIA
    )


def _classify_card(text: str) -> SkipReason | None:
    """Return a skip reason if the exporter rendered all of `text` from an app's payload."""
    if text.startswith("- ") and _is_poll(text):
        return SkipReason.POLL
    lines = [line.strip(" ") for line in text.split("\n")]
    if len(lines) >= MIN_HANDWRITING_LINES and HANDWRITING.fullmatch(text):
        return SkipReason.MEDIA
    stripped_text = "\n".join(lines)
    for reason, pattern in CARDS.items():
        if pattern.fullmatch(stripped_text):
            return reason
    return None


def _is_poll(text: str) -> bool:
    """Return whether `text` consists of options, each followed by as many voters as it counts."""
    offset = 0
    while offset < len(text):
        option = POLL_OPTION.match(text, offset)
        if not option or int(option[1]) != option[2].count("\n"):
            return False
        offset = option.end()
    return True
