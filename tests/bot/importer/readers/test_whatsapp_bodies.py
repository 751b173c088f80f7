import pytest

from bot.importer.readers import read_chats
from bot.importer.readers.chat import SkipReason
from tests.bot.importer.readers.samples import get_export_path, read_single_chat

ANDROID_HEADER, IOS_HEADER = "13/03/2024, 21:05 - Mira: ", "[13/03/2024, 21:05:07] Mira: "
IOS_MEDIA_HEADER = f"\u200e{IOS_HEADER}"


def parse_message(directory, header, body):
    """Return the text or skip reason that the reader produces for `header` and `body`."""
    first_header = IOS_HEADER if IOS_HEADER in header else ANDROID_HEADER
    chat = read_single_chat(directory, f"{first_header}first\n{header}{body}\n")
    (result,) = [message.text for message in chat][1:] + list(chat.skipped)
    return result


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        (ANDROID_HEADER, "<ಮಾಧ್ಯಮ ಕೈಬಿಡಲಾಗಿದೆ>", SkipReason.MEDIA),
        (ANDROID_HEADER, "< پيوست نما/آهنگ حذف شد >", SkipReason.MEDIA),
        (ANDROID_HEADER, "<メディアなし>", SkipReason.MEDIA),
        (ANDROID_HEADER, "IMG-20240313-WA0001.jpg (liitetty tiedosto)\nkatso", "katso"),
        (ANDROID_HEADER.replace("Mira", "Meta AI"), "Certainly!", SkipReason.BOT),
        (ANDROID_HEADER, "Bu mesaj silindi", SkipReason.DELETED),
        (ANDROID_HEADER, "Voice call, 28 min", SkipReason.CALL),
        (ANDROID_HEADER, "live location shared", SkipReason.LOCATION),
        (
            ANDROID_HEADER,
            "Bakery\n1 Mill Lane\nhttps://foursquare.com/v/4b0588",
            SkipReason.LOCATION,
        ),
        (
            ANDROID_HEADER,
            "UMFRAGE:\nWann?\nOPTION: heute (2 Stimmen)\nOPTION: nie (0 Stimmen)",
            SkipReason.POLL,
        ),
        (ANDROID_HEADER, "ладно <Сообщение изменено>", "ладно"),
        (ANDROID_HEADER, "<Media omitted>\nnice <This message was edited>", "nice"),
        (IOS_MEDIA_HEADER, "देखो \u200eफ़ोटो हटाई गई", "देखो"),
        (IOS_MEDIA_HEADER, "\u200eไม่มีรูปภาพ", SkipReason.MEDIA),
        (IOS_HEADER, "\u200e<已附加: 00000002-PHOTO.jpg>", SkipReason.MEDIA),
        (IOS_HEADER, "shelf.jpg <\u200eattached>", SkipReason.MEDIA),
        (IOS_HEADER, "joo \u200e<Viestiä muutettu>", "joo"),
        (IOS_HEADER, "\u200eTin nhắn này đã bị xóa.", SkipReason.DELETED),
        (IOS_HEADER, "image omitted", SkipReason.MEDIA),
        (IOS_MEDIA_HEADER, "Plan vom Mai \u200eDokument weggelassen", SkipReason.MEDIA),
        (IOS_MEDIA_HEADER, "Makefile \u200e<attached: 00000012-Makefile>", SkipReason.MEDIA),
        (IOS_MEDIA_HEADER, "see motor.cpp \u200eimage omitted", "see motor.cpp"),
        (
            IOS_MEDIA_HEADER,
            "@\u2068Tobin\u2069 \u200e<attached: 00000002-PHOTO-2024.jpg>",
            "@Tobin",
        ),
    ],
)
def test_app_generated_text_is_removed(header, body, expected, tmp_path):
    assert parse_message(tmp_path, header, body) == expected


@pytest.mark.parametrize(
    ("header", "user_text"),
    [
        (ANDROID_HEADER, "<sigh>"),
        (ANDROID_HEADER, '<a href="x">'),
        (ANDROID_HEADER, "Null"),
        (ANDROID_HEADER, "you deleted this message"),
        (ANDROID_HEADER, "see example.org (it is good)"),
        (ANDROID_HEADER, "so <not funny>"),
        (ANDROID_HEADER, "TODO:\nshopping\nmilk: two (2 l)\neggs: some (6)"),
        (ANDROID_HEADER, "  indented\n\n\ttabbed  \nlast"),
        (ANDROID_HEADER, "one\u2028line\x0cstill"),
        (IOS_HEADER, "\u200fשלום"),
        (IOS_HEADER, "call me on \u200e0123 later"),
    ],
)
def test_user_text_is_preserved(header, user_text, tmp_path):
    assert parse_message(tmp_path, header, user_text) == user_text


def test_direction_mark_on_every_message_does_not_indicate_a_notice(tmp_path):
    bodies = [*(f"line {number}" for number in range(8)), "image omitted"]
    chat = read_single_chat(tmp_path, "".join(f"{IOS_HEADER}\u200e{body}\n" for body in bodies))
    assert [message.text for message in chat] == bodies[:-1]


def test_skipped_lines_are_counted_by_reason():
    (chat,) = read_chats(get_export_path("whatsapp-ios-us-12h"))
    assert chat.skipped == {
        SkipReason.MEDIA: 4,
        SkipReason.NOTICE: 1,
        SkipReason.DELETED: 1,
        SkipReason.LOCATION: 1,
    }
