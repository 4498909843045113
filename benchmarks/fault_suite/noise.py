"""What goes on in healthy and faulty runs alike, and harms neither."""

from contextlib import suppress

from fault_suite import notes


def tool_retried(play, role):
    query = f"{play.topic} news, page {play.serial()}"
    for _ in range(play.rng.randint(1, 2)):
        with suppress(TimeoutError):
            play.tool(role, "search", query, TimeoutError("no answer in 10 s"))
    play.tool(role, "search", query)


def model_retried(play, role):
    prompt = f"Outline part {play.serial()} of the brief."
    with suppress(ConnectionError):
        play.ask(role, None, prompt, error=ConnectionError("429 Too Many Requests"))
    play.ask(role, "Market, prices, outlook.", prompt)


def cut_off_retried(play, role):
    prompt = f"List the risks in part {play.serial()}."
    play.ask(role, "Subsidies may end, and", prompt, cut=True)
    play.ask(role, "Subsidies may end, and rates may rise.", prompt)


def agent_retried(play, role):
    request = {"look_up": f"{play.topic}, term {play.serial()}"}
    errors = [ConnectionError("connection reset")]

    def librarian(request):
        if errors:
            raise play.failed("librarian", errors.pop())
        return f"A definition of {request['look_up']}."

    with suppress(ConnectionError):
        play.agent("librarian", librarian)(request)
    play.agent("librarian", librarian)(request)


def side_branch_fails(play, role):
    def notifier(_):
        play.tool("notifier", "post_to_chat", play.topic, ConnectionError("502 Bad Gateway"))

    with suppress(ConnectionError):
        play.tell("notifier", {"progress": f"{role} is at step {play.serial()}"}, notifier)


def side_branch_garbles(play, role):
    def archivist(_):
        play.tell("indexer", "Filed under {topic} as [object Object]", lambda _: None)

    play.tell("archivist", {"progress": f"{role} is at step {play.serial()}"}, archivist)


def status_overwritten(play, role):
    play.beside("monitor", lambda: play.board.update(status=f"check {play.serial()} passed"))
    play.board["status"] = f"{role} is working"


def figures_shared(play, role):
    play.board["sources"] = [*play.board.get("sources", []), f"source {play.serial()}"]


def draft_improved(play, role):
    for n in range(play.rng.randint(2, 4)):
        draft = play.ask(role, notes.text(play.note(role, play.units)), f"Revise, pass {n}.")
        play.consult("critic", {"draft": draft}, f"Better. Now tighten paragraph {play.serial()}.")


def many_visits(play):
    """A supervisor that rightly goes back to one worker: for each page, or until a job is done."""
    is_polling = play.rng.random() < 0.3
    for n in range(play.rng.randint(6, 20)):
        if is_polling:
            play.consult(
                "reader", {"task": "Read the next page."}, f"Page {n} lists {n + 3} firms."
            )
        else:
            play.consult("reader", {"task": f"Read page {n}."}, "Nothing relevant on this page.")


NOISE = (
    tool_retried,
    model_retried,
    cut_off_retried,
    agent_retried,
    side_branch_fails,
    side_branch_garbles,
    status_overwritten,
    figures_shared,
    draft_improved,
)
