"""State that processes share: a SQLite table or, if REDIS_URL is set, a Redis hash.

python shared_database.py write
python shared_database.py revise
"""

import os
import sqlite3
import sys

import hoptrace

if url := os.environ.get("REDIS_URL"):
    import redis

    board = hoptrace.State.redis(redis.Redis.from_url(url, decode_responses=True), "board")
else:
    board = hoptrace.State.sqlite(sqlite3.connect("team.db"), "board")


@hoptrace.agent
def researcher():
    board["findings"] = "Sales rose 11 percent."


@hoptrace.agent
def editor():
    while not board.set_if_unchanged("findings", board["findings"] + " Checked."):
        print("somebody else wrote first; trying again")


{"write": researcher, "revise": editor}[sys.argv[1]]()
