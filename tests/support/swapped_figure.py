"""A small run with a wrong answer, for the pages that show one."""

from wrong_answers.spans import team_spans

ANSWER = "In January the Team plan had 8640 users."


def swapped_figure(run_id="swapped", stated="8640", name="analyst"):
    """An analyst looks up 6840 and states a figure, which a writer repeats."""
    request = "How many people used the Team plan in January?"
    note, answer = f"Team plan: {stated} users.", ANSWER.replace("8640", stated)
    look_up = {"name": "sql", "arguments": {"plan": "team"}, "result": "team: 6840 users"}
    analyst = [
        {"id": "s1", "type": "tool", **look_up},
        {"id": "s2", "type": "model", "output": note},
    ]
    writer = [{"id": "s3", "type": "model", "output": answer}]
    turns = [
        {"id": "t1", "agent": name, "input": request, "steps": analyst, "output": note},
        {
            "id": "t2",
            "agent": "writer",
            "input": f"{request} {note}",
            "steps": writer,
            "output": answer,
        },
    ]
    return team_spans({"id": run_id, "request": request, "turns": turns, "answer": answer})
