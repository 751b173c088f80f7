"""Lines that an app or exporter writes are skipped. The samples are model-written."""

import pytest

from bot.importer.readers.chat import SkipReason
from tests.bot.importer.readers.samples import read_single_chat

# Each template has one typed message, "hi", and then a message whose body is the placeholder.
TEMPLATES = {
    "imessage": "Mar 09, 2024  9:05:00 PM\nMira\nhi\n\nMar 09, 2024  9:06:00 PM\nTobin\n{}\n\n",
    "signal": "[2024-03-09 21:05:00] Mira: hi\n\n[2024-03-09 21:06:00] Tobin: {}\n\n",
    "discord": "AuthorID,Author,Date,Content,Attachments\n"
    '1,mira,2024-03-09T21:05:00,hi,\n2,tobin,2024-03-09T21:06:00,"{}",\n',
    "kakaotalk": "모임 님과 카카오톡 대화\n저장한 날짜 : 2024. 3. 30. 16:04\n\n"
    "2024. 3. 9. 21:05, Mira : hi\n2024. 3. 9. 21:06, Tobin : {}\n",
    "element": "09/03/2024, 21:05:00 - Mira: hi\n09/03/2024, 21:06:00 - {}\n",
    "imazing": "Chat Session,Message Date,Type,Sender ID,Sender Name,Text\n"
    'Mira,2024-03-09 21:05:00,Incoming,1,Mira,hi\nMira,2024-03-09 21:06:00,Outgoing,,,"{}"\n',
}
CHECK_IN = "Check In: Timer Started\nExpected at Mar 09, 2024  9:36:00 PM"


def read_body(directory, app, body):
    chat = read_single_chat(directory, TEMPLATES[app].format(body))
    first_text, *other_texts = chat.texts
    assert first_text == "hi"
    return other_texts, chat.skipped


@pytest.mark.parametrize(
    ("app", "body", "expected_reason"),
    [
        ("imessage", "Pebble Toss message:\nRound 2\nYour turn", SkipReason.MEDIA),
        ("imessage", "org.example.game message:", SkipReason.MEDIA),
        ("imessage", "Fitness message: Mira closed her rings", SkipReason.MEDIA),
        ("imessage", "Apple\xa0Cash transaction: unknown amount", SkipReason.MEDIA),
        ("imessage", "Photo album: 12 Photos https://share.example.org/a", SkipReason.MEDIA),
        ("imessage", "Digital Touch Message: Tap", SkipReason.MEDIA),
        ("imessage", "Digital Touch Heartbeat (72 bpm)", SkipReason.MEDIA),
        ("imessage", "Tide\nLow Water\nThe Oars\nhttps://music.apple.com/a", SkipReason.MEDIA),
        ("imessage", "Knots\nTie them\niOS\nTools\nhttps://apps.apple.com/a", SkipReason.MEDIA),
        ("imessage", "IMG_0412.HEIC\nAttachment missing name metadata!", SkipReason.MEDIA),
        ("imessage", "/var/folders/x1/T/clip.mov", SkipReason.MEDIA),
        ("imessage", "Sticker from Tobin: ", SkipReason.MEDIA),
        ("imessage", "Find My:  Started Sharing Location", SkipReason.LOCATION),
        ("imessage", CHECK_IN, SkipReason.LOCATION),
        ("imessage", "Pier\nhttps://maps.apple.com/?q=1\nPier\n1 Quay St", SkipReason.LOCATION),
        ("imessage", "- Tea (0)\n- Soup (1)\n  - Me\nTapbacks:\nLiked by Me", SkipReason.POLL),
        ("imessage", "Laughed at “hi”", SkipReason.NOTICE),
        ("signal", "(attachment not exported)  ", SkipReason.MEDIA),
        ("signal", "(( 🐝 ))", SkipReason.MEDIA),
        ("signal", "[🐝](../exported_stickers/a/1.webp)  ", SkipReason.MEDIA),
        ("signal", "\n\n> hi\n\n(- Mira: 👍 -)(media not exported)  ", SkipReason.MEDIA),
        ("signal", "(This message was deleted)  ", SkipReason.DELETED),
        ("signal", "Outgoing video call (declined by recipient)", SkipReason.CALL),
        ("discord", "A poll has closed.", SkipReason.POLL),
        ("discord", "Tobin Ash's poll has closed.", SkipReason.POLL),
        ("kakaotalk", "<사진 읽지 않음>\n<동영상 읽지 않음>", SkipReason.MEDIA),
        ("kakaotalk", "샵검색: #날씨", SkipReason.MEDIA),
        ("kakaotalk", "메시지가 삭제되었습니다.", SkipReason.DELETED),
        ("element", "Tobin sent an image. (Media omitted)", SkipReason.MEDIA),
        ("element", "Tobin: plan.pdf (File Attached)", SkipReason.MEDIA),
        ("element", "Tobin: Message deleted", SkipReason.DELETED),
        ("element", "Tobin: ** Unable to decrypt: no key **", SkipReason.DELETED),
        ("element", "Tobin left the room: moving house", SkipReason.NOTICE),
        ("element", 'Tobin changed the topic to "rule one: soup".', SkipReason.NOTICE),
        ("imazing", "Loved “hi”", SkipReason.NOTICE),
    ],
)
def test_system_text_is_skipped(app, body, expected_reason, tmp_path):
    assert read_body(tmp_path, app, body) == ([], {expected_reason: 1})


@pytest.mark.parametrize(
    ("app", "body", "expected_text"),
    [
        ("imessage", "two\nlines\nTranslated from:\ndos\nlíneas\nSent with Slam", "dos\nlíneas"),
        ("imessage", "bye\n\nUnable to format announcement!", "bye"),
        ("signal", "look![a.png](./media/a.png)  ", "look"),
        ("signal", "read it![a.pdf](./media/a.pdf)  ", "read it!"),
        ("kakaotalk", "(이모티콘) 고마워", "고마워"),
        ("kakaotalk", "응\n채팅방 관리자가 메시지를 가렸습니다.", "응"),
        ("element", "Tobin (@t:example.org): <@mira:example.org> a\nb", "a\nb"),
        ("imazing", "➜ Replying to Mira, 2024-03-09 21:05:00: « hi »\nhello", "hello"),
    ],
)
def test_system_text_is_removed_from_typed_text(app, body, expected_text, tmp_path):
    assert read_body(tmp_path, app, body)[0] == [expected_text]


@pytest.mark.parametrize(
    ("app", "text"),
    [
        ("imessage", "- eggs (12)\n- milk (2)"),
        ("imessage", "Important message:\nbuy soup"),
        ("imessage", "she sent this message:\nno soup"),
        ("imessage", "Check In: 3pm"),
        ("imessage", "Photo album: the red one"),
        ("imessage", "***"),
        ("imessage", "Loved the soup"),
        ("imessage", "listen\nhttps://music.apple.com/a"),
        ("signal", "it says (media not exported) here"),
        ("signal", "Missed call (sorry)"),
        ("discord", "the poll has closed."),
        ("kakaotalk", "사진\n보내줘"),
    ],
)
def test_typed_text_that_resembles_system_text_is_preserved(app, text, tmp_path):
    assert read_body(tmp_path, app, text) == ([text], {})


def test_android_header_is_element_only_with_seconds_and_no_whatsapp_placeholder(tmp_path):
    exports = [
        "13/03/2024, 21:05:07 - Mira: hi\n",
        "13/03/2024, 21:05 - Mira: hi @mira:example.org\n",
        "13/03/2024, 21:05:07 - Mira: hi\n13/03/2024, 21:05:09 - Mira: <Media omitted>\n",
    ]
    apps = [read_single_chat(tmp_path, export).app for export in exports]
    assert apps == ["Element", "WhatsApp", "WhatsApp"]
