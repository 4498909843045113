"""`State.redis` leaves a hash as plain commands would, against a real Redis."""

import pytest
import redis
import redis.asyncio
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import hoptrace
from support.agents import act, started

KEYS = st.sampled_from(["a", "b"])
VALUES = st.sampled_from(["x", "é", "", 2, 1.5, None])
STAMPS = "{board}:hoptrace"


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except (redis.RedisError, KeyError) as error:
        return type(error)


def test_it_behaves_as_plain_commands_do(traced, redis_url):
    class AgainstPlainCommands(RuleBasedStateMachine):
        @initialize(decode=st.booleans(), protocol=st.sampled_from([2, 3]))
        def connect(self, decode, protocol):
            self.client = redis.from_url(redis_url, decode_responses=decode, protocol=protocol)
            self.client.flushall()
            self.state = hoptrace.State.redis(self.client, "board")
            self.seen = {}

        def see(self, key):
            self.seen[key] = self.client.hget("bare", key)

        @rule(key=KEYS, value=VALUES)
        def write(self, key, value):
            is_refused = outcome(self.client.hset, "bare", key, value) is redis.DataError
            assert outcome(self.state.__setitem__, key, value) == (
                (is_refused and redis.DataError) or None
            )
            if not is_refused:
                self.see(key)

        @rule(key=KEYS)
        def delete(self, key):
            existed = self.client.hdel("bare", key)
            assert outcome(self.state.__delitem__, key) == (None if existed else KeyError)
            if existed:
                self.see(key)

        @rule(key=KEYS)
        def read(self, key):
            assert self.state.get(key) == self.client.hget("bare", key)
            self.see(key)

        @rule(key=KEYS, value=VALUES.filter(lambda value: value is not None))
        def write_if_unchanged(self, key, value):
            is_unchanged = self.seen.get(key) == self.client.hget("bare", key)
            assert self.state.set_if_unchanged(key, value) == is_unchanged
            if is_unchanged:
                self.client.hset("bare", key, value)
                self.see(key)

        @rule(
            command=st.sampled_from(
                [("hset", "a", "plain"), ("hdel", "b"), ("expire", 1000), ("persist",)]
            )
        )
        def plain_command(self, command):
            for name in ("board", "bare"):
                self.client.execute_command(command[0], name, *command[1:])

        @invariant()
        def both_hold_the_same(self):
            traced, bare = (
                (self.client.hgetall(name), self.client.ttl(name) > 0) for name in ("board", "bare")
            )
            assert (traced, len(self.state)) == (bare, len(bare[0]))

    run_state_machine_as_test(
        AgainstPlainCommands, settings=settings(max_examples=40, stateful_step_count=30)
    )


def test_a_plain_hset_makes_set_if_unchanged_fail(traced, redis_url):
    client = redis.from_url(redis_url)
    board = hoptrace.State.redis(client, "board")
    act("author", lambda: board.update(key="first"))
    with hoptrace.agent("editor"):
        assert board["key"] == b"first"
        client.hset("board", "key", "theirs")
        assert not board.set_if_unchanged("key", "lost")
    assert client.hget("board", "key") == b"theirs"


def test_optimistic_writers_lose_no_update(traced, redis_url):
    def count():
        board = hoptrace.State.redis(redis.from_url(redis_url), "board")
        for _ in range(25):
            while not board.set_if_unchanged("n", int(board.get("n", 0)) + 1):
                pass

    for thread in [started(act, "counter", count) for _ in range(4)]:
        thread.join()
    assert redis.from_url(redis_url).hget("board", "n") == b"100"


def test_the_stamps_expire_with_the_hash(traced, redis_url):
    client = redis.from_url(redis_url)
    board = hoptrace.State.redis(client, "board")
    client.hset("board", "old", 1)
    client.expire("board", 500)
    act("a", lambda: board.update(new=2))
    assert 490 < client.ttl(STAMPS) <= 500
    client.persist("board")
    assert (board["new"], client.ttl(STAMPS)) == (b"2", -1)


@pytest.mark.warns
@pytest.mark.parametrize("rules", ["~board +@all", "~* +@hash +@connection"])
def test_a_write_succeeds_under_an_acl_that_allows_no_stamps(traced, redis_url, caplog, rules):
    redis.from_url(redis_url).execute_command(f"acl setuser app on >pw {rules}")
    client = redis.from_url(redis_url, username="app", password="pw")
    board = hoptrace.State.redis(client, "board")
    act("a", lambda: board.update(count=1))
    assert (dict(board), "Redis refuses" in caplog.text) == ({b"count": b"1"}, True)


def test_an_async_client_is_refused_at_once():
    with pytest.raises(TypeError, match="synchronous client"):
        hoptrace.State.redis(redis.asyncio.Redis(), "board")
