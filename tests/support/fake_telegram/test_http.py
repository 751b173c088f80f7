import httpx
import pytest
from telegram.error import InvalidToken, NetworkError, RetryAfter

from tests.support.fake_telegram.client import create_client


@pytest.fixture
def http_client(api):
    with httpx.Client(base_url=f"{api.url}/bot{api.token}", trust_env=False) as client:
        yield client


async def test_get_me_returns_bot_identity(api, bot):
    assert (bot.id, bot.username) == (api.bot_id, api.username)
    assert bot.bot.can_read_all_group_messages is False


def test_all_request_encodings_decode_to_same_parameters(api, dm, http_client):
    params = {"chat_id": dm.id, "text": "42"}
    responses = [
        http_client.post("/sendMessage", data=params),
        http_client.post("/SENDMESSAGE", json=params),
        http_client.post(
            "/sendmessage", files={key: (None, str(value)) for key, value in params.items()}
        ),
        http_client.get("/sendMessage", params=params),
    ]
    assert [response.json()["result"]["text"] for response in responses] == ["42"] * 4
    assert api.get_api_calls("sendMessage") == [params] * 4


async def test_upload_is_decoded_as_bytes(api, bot):
    await bot.set_webhook("https://hook.invalid/", certificate=b"\xff\x00")
    assert api.get_api_calls("setWebhook")[0]["certificate"] == b"\xff\x00"


def test_unknown_methods_and_paths_return_404(http_client):
    for path in ("/logOut", "/getMe/more"):
        response = http_client.post(path)
        assert response.status_code == 404
        assert response.json() == {"ok": False, "error_code": 404, "description": "Not Found"}


def test_malformed_bodies_return_400(dm, http_client):
    for body in ("{", f'{{"chat_id": {dm.id}, "text": "\\ud83d"}}'):
        headers = {"content-type": "application/json"}
        assert http_client.post("/sendMessage", content=body, headers=headers).status_code == 400


async def test_invalid_and_revoked_tokens_return_401(api, bot):
    unauthorized_bot = create_client(api, token="1:wrong")
    with pytest.raises(InvalidToken, match="Unauthorized"):
        await unauthorized_bot.get_me()
    await unauthorized_bot.request.shutdown()
    api.revoke_token()
    with pytest.raises(InvalidToken, match="Unauthorized"):
        await bot.get_me()


@pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")
async def test_call_with_injected_error_is_not_executed(api, bot, dm):
    api.inject_api_error(
        "sendMessage", 429, "Too Many Requests: retry after 7", {"retry_after": 7}, times=2
    )
    for _ in range(2):
        with pytest.raises(RetryAfter, match="7"):
            await bot.send_message(dm.id, "lost")
    await bot.send_message(dm.id, "sent")
    assert [message["text"] for message in dm.bot_messages] == ["sent"]
    assert len(api.get_api_calls("sendMessage")) == 3


async def test_call_with_dropped_response_is_executed(api, bot, dm):
    api.drop_response("sendMessage")
    with pytest.raises(NetworkError):
        await bot.send_message(dm.id, "one")
    await bot.send_message(dm.id, "two")
    assert [dm.wait_for_bot_message()["text"] for _ in range(2)] == ["one", "two"]


def test_wait_timeout_reports_cause(api, ann):
    group = api.create_group_chat("Garden", [ann])
    group.send_user_text(ann, "anyone?")
    with pytest.raises(AssertionError, match=r"Ann: 'anyone\?' \(not delivered"):
        group.wait_for_bot_message(timeout=0)
    with pytest.raises(AssertionError, match="unconfirmed"):
        api.wait_for_update_confirmation(timeout=0)
    with pytest.raises(AssertionError, match="still false"):
        api.wait_until(lambda: False, timeout=0)
