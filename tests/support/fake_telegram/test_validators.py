import json

import pytest
from telegram.error import NetworkError

from tests.support.fake_telegram import FakeBotApi
from tests.support.fake_telegram.client import create_client
from tests.support.fake_telegram.methods import METHODS
from tests.support.fake_telegram.request_validation import SPEC_PATH, load_spec
from tests.support.fake_telegram.response_validation import find_schema_errors

MESSAGE = {"message_id": 1, "date": 1_700_000_000, "chat": {"id": 1, "type": "private"}}
SEND_FIELDS = {"chat_id": "1", "text": "hi"}

needs_spec = pytest.mark.skipif(not SPEC_PATH.is_file(), reason="api.json is not present")


@pytest.mark.parametrize(
    ("change", "expected_error"),
    [
        ({"chat": {"id": 1}}, "chat.type: Field required"),
        ({"chat": {"id": 1, "type": "private", "mood": "fine"}}, "chat.mood: unknown field"),
        ({"entities": [{"type": "bold", "offset": 0, "length": 1, "x": 1}]}, "x: unknown field"),
        ({"message_id": "1"}, "was read as"),
        ({"date": 1_700_000_000_000}, "was read as"),
        ({"text": None}, "was read as"),
    ],
)
def test_schema_validation_reports_invalid_messages(change, expected_error):
    assert find_schema_errors("Message", MESSAGE) == []
    assert expected_error in find_schema_errors("Message", MESSAGE | change)[0]


def test_invalid_update_raises_on_context_exit():
    with pytest.raises(AssertionError, match=r"emitted Update.*first_name"), FakeBotApi() as api:
        nameless_user = api.create_telegram_user(None)
        api.get_private_chat(nameless_user).send_user_text(nameless_user, "hi")


async def test_invalid_result_raises_on_context_exit(monkeypatch):
    monkeypatch.setitem(METHODS, "deletewebhook", (lambda state, params: "yes", "bool"))
    with pytest.raises(AssertionError, match="emitted bool"), FakeBotApi() as api:
        async with create_client(api) as bot:
            await bot.delete_webhook()


@needs_spec
@pytest.mark.parametrize(
    ("method", "fields", "expected_error"),
    [
        ("sendTelegram", {}, "unknown method"),
        ("sendMessage", {"chat_id": "1"}, "text: required"),
        ("sendMessage", SEND_FIELDS | {"txet": "hi"}, "txet: unknown field"),
        ("sendMessage", SEND_FIELDS | {"message_thread_id": "true"}, "expected Integer"),
        (
            "sendMessage",
            SEND_FIELDS | {"reply_parameters": '{"message_id": "1"}'},
            "expected Integer",
        ),
        (
            "sendMessage",
            SEND_FIELDS | {"reply_markup": '{"inline_keyboard": [[{"text": "a", "data": "b"}]]}'},
            "inline_keyboard[0][0].data: unknown field",
        ),
        ("setMyCommands", {"commands": "[]", "scope": '{"type": "chat"}'}, "scope."),
    ],
)
def test_spec_validation_reports_invalid_requests(method, fields, expected_error):
    assert expected_error in load_spec(SPEC_PATH).find_errors(method, fields)[0]


async def send_unknown_field(api):
    async with create_client(api) as bot:
        assert await bot.delete_webhook(api_kwargs={"drop_updates": True})


async def test_invalid_request_raises_on_context_exit(tmp_path):
    path = tmp_path / "api.json"
    methods = {name: {"name": name} for name in ("getMe", "deleteWebhook")}
    path.write_text(json.dumps({"methods": methods, "types": {}}), encoding="utf-8")
    with (
        pytest.raises(AssertionError, match="drop_updates: unknown"),
        FakeBotApi(spec_path=path) as api,
    ):
        await send_unknown_field(api)


async def test_request_validation_is_skipped_without_spec_file(tmp_path):
    with FakeBotApi(spec_path=tmp_path / "absent.json") as api:
        await send_unknown_field(api)


async def test_unsupported_parse_mode_raises_on_context_exit():
    with pytest.raises(AssertionError, match="cannot parse Markdown"), FakeBotApi() as api:
        group = api.create_group_chat("Garden", [api.create_telegram_user("Ann")])
        async with create_client(api) as bot:
            with pytest.raises(NetworkError):
                await bot.send_message(group.id, "*hi*", parse_mode="MarkdownV2")
