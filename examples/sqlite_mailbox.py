"""A table of messages that an agent polls. The receipt may come any time after the send.

python sqlite_mailbox.py send
python sqlite_mailbox.py poll
"""

import json
import sqlite3
import sys

import hoptrace

db = sqlite3.connect("team.db", isolation_level=None)
db.execute("create table if not exists messages (recipient, body, headers, is_read default 0)")


@hoptrace.agent
def planner(body):
    with hoptrace.send(body, to="researcher") as headers:
        db.execute(
            "insert into messages values ('researcher', ?, ?, 0)", (body, json.dumps(headers))
        )


@hoptrace.agent
def researcher(body):
    print("researching:", body)


def heartbeat():
    unread = (
        "select rowid, body, headers from messages where recipient = 'researcher' and not is_read"
    )
    for row_id, body, headers in db.execute(unread).fetchall():
        with hoptrace.receive(headers):
            researcher(body)
        db.execute("update messages set is_read = 1 where rowid = ?", (row_id,))


if sys.argv[1] == "send":
    planner("Look into heat pumps.")
else:
    heartbeat()
