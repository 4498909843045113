"""Markdown messages in folders, with a relay between the outbox and the inbox.

python file_inbox.py send
python file_inbox.py relay
python file_inbox.py read
"""

import sys
from pathlib import Path

import hoptrace
from hoptrace import markdown

OUTBOX, INBOX = Path("planner/outbox"), Path("researcher/inbox")


@hoptrace.agent
def planner():
    body = "# Heat pumps\n\nFind this year's sales figures.\n"
    with hoptrace.send(body, to="researcher") as headers:
        (OUTBOX / "task.md").write_text(markdown.stamp(body, {"status": "pending", **headers}))


def relay():
    for file in OUTBOX.glob("*.md"):
        text = file.read_text()
        (INBOX / file.name).write_text(markdown.stamp(text, {"status": "delivered"}))
        file.unlink()
        hoptrace.delivered(markdown.headers(text))


@hoptrace.agent
def researcher():
    for file in INBOX.glob("*.md"):
        text = file.read_text()
        with hoptrace.receive(markdown.headers(text)):
            file.write_text(markdown.stamp(text, {"status": "read"}))


for folder in (OUTBOX, INBOX):
    folder.mkdir(parents=True, exist_ok=True)
{"send": planner, "relay": relay, "read": researcher}[sys.argv[1]]()
