import random
import time

from bot.telegram.delivery.rate_limiter import RateLimiter
from tests.support.fake_telegram.flood_control import FloodControl


def acquire_with_fake_clock(limiter, chat_id, now):
    """Advance `now` until `limiter` grants a slot for `chat_id`, and return the new time."""
    while True:
        delay = limiter.try_acquire(chat_id, now)
        if not delay:
            return now
        now += delay + 1e-6


def test_sustained_load_stays_within_telegram_rate_limits():
    rng = random.Random(0)
    now = 0.0
    limiter = RateLimiter(enabled=True)
    server_limits = FloodControl(lambda: now)
    for chat_ids in [-1], [7], range(-60, 60):
        for _ in range(400):
            chat_id = rng.choice(chat_ids)
            now = acquire_with_fake_clock(limiter, chat_id, now)
            server_limits.consume_send_quota(chat_id)  # raises HTTP 429 if a limit is exceeded
    assert now < 400 * 3.2 + 400 + 60


def test_short_burst_and_other_chats_are_not_delayed():
    limiter = RateLimiter(enabled=True)
    assert [limiter.try_acquire(-1, 0) for _ in range(4)] == [0, 0, 0, 3]
    assert limiter.try_acquire(-2, 0) == 0


def test_restored_history_counts_toward_limit():
    limiter = RateLimiter(enabled=True)
    limiter.restore_history([(-1, 40 - second) for second in range(20)])
    assert 0 < limiter.try_acquire(-1, time.monotonic()) <= 23 and not limiter.try_acquire(
        -2, time.monotonic()
    )


def test_global_limit_tolerates_network_jitter():
    rng = random.Random(0)
    now = 0.0
    arrivals = []
    limiter = RateLimiter(enabled=True)
    for chat_id in range(1, 500):
        now = acquire_with_fake_clock(limiter, chat_id, now)
        arrivals.append((now + rng.uniform(0, 0.15), chat_id))
    server_limits = FloodControl(lambda: now)
    for arrival, chat_id in sorted(arrivals):
        now = arrival
        server_limits.consume_send_quota(chat_id)
