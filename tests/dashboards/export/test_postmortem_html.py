"""The post-mortem as one HTML file."""

from html.parser import HTMLParser

from hoptrace_analysis.findings import KINDS
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.components.timeline import connections, swimlanes
from hoptrace_dashboards.export.postmortem_html import load_and_render
from hoptrace_dashboards.markup import Node
from support.literal import Trace
from support.pages import HOSTILE, LONG_NAME, find, hostile_run, render_page, text, texts
from support.stores import fill
from support.swapped_figure import swapped_figure

TIMELINE_TAGS = {"div", "span", "a", "i", "svg", "path", "title", "wbr"}


class TreeBuilder(HTMLParser):
    """Parses HTML back into an element tree. It does not infer end tags that are left out."""

    def __init__(self, html):
        super().__init__()
        self.root = Node("", {}, [])
        self.open_elements, self.elements = [self.root], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append(node := Node(tag, dict(attributes), []))
        self.open_elements[-1].children.append(node)
        self.open_elements.append(node)

    def handle_endtag(self, tag):
        while self.open_elements.pop().tag != tag:
            pass

    def handle_data(self, data):
        self.open_elements[-1].children.append(data)


def export(store, **options):
    with open_query(store) as query:
        return load_and_render(query, **options)


def timeline_section(html):
    return TreeBuilder(html.split("<h2>Timeline</h2>")[1].split("<h2>")[0]).root


def timeline_of(html):
    return find(timeline_section(html), "timeline")[0]


def descendants(node):
    for child in node.children:
        if not isinstance(child, str):
            yield child
            yield from descendants(child)


def queue_run(jobs):
    """A planner queues jobs for a worker. The last has an unfilled template, and fails."""
    trace = Trace()
    root = trace.root(0, jobs + 1)
    planner = trace.agent("planner", 0, 1, root)
    for job in range(1, jobs + 1):
        is_last = job == jobs
        sent = trace.send(job / (jobs + 1), planner)
        sent.attributes["input.value"] = "Research {topic}" if is_last else f"Research job {job}"
        error = "ValueError: Research {topic}" if is_last else None
        worker = trace.agent("worker", job, job + 0.9, root, error=error)
        trace.receive(job, job + 0.1, worker, sent)
    return trace.spans


def test_partial_costs_are_marked_and_long_names_are_complete(partly_priced):
    html = export(partly_priced)
    timeline = timeline_of(html)
    tooltips = [turn.attributes["title"] for turn in find(timeline, "turn")]
    assert f"A turn of {LONG_NAME}\nat 3.00 s · took 3.00 s · $0.00200+\nBoom" in tooltips
    assert "$0.00200+" in html[html.index("<h2>Turns") : html.index("<h2>Cost and time")]
    assert LONG_NAME in texts(timeline, "lanes", "name")


def test_the_timeline_is_the_one_on_the_page(store):
    def shapes(timeline):
        return [
            (
                node.attributes.get("class", "").replace(" selected", ""),
                node.attributes.get("style"),
            )
            for node in descendants(timeline)
            if node.tag != "title"
        ]

    fill(store, queue_run(3))
    timeline = timeline_of(export(store))
    assert shapes(timeline) == shapes(find(render_page(store, "/postmortem"), "timeline")[0])
    assert (len(find(timeline, "turn")), len(find(timeline, "arrow"))) == (4, 3)
    assert find(timeline, "segment")
    [fault] = (a for a in find(timeline, "arrow") if "fault" in a.attributes["class"])
    assert text(fault).startswith("planner → worker\nmessage, waited")


def test_trace_text_stays_text_and_links_stay_within_the_file(store):
    trace = hostile_run()
    trace.agent('" onclick="alert(3)', 5, 6, trace.spans[0])
    fill(store, trace.spans)
    html = export(store)
    elements = TreeBuilder(html).elements
    timeline = timeline_of(html)
    assert texts(timeline, "lanes", "name") == [*HOSTILE, '" onclick="alert(3)']
    assert {node.tag for node in descendants(timeline)} <= TIMELINE_TAGS
    assert not {node.tag for node in elements} & {"script", "img", "link"}
    assert not any({"src", "onclick", "onerror"} & node.attributes.keys() for node in elements)
    links = {node.attributes["href"] for node in elements if "href" in node.attributes}
    assert links == {f"#{node.attributes['id']}" for node in elements if "id" in node.attributes}
    assert html.isascii()
    assert "url(" not in html
    assert "@import" not in html


def test_more_turns_and_arrows_are_drawn_than_on_the_page_which_can_zoom(store):
    fill(store, queue_run(200))
    timeline = timeline_of(export(store))
    assert (len(find(timeline, "turn")), len(find(timeline, "arrow"))) == (201, 200)
    assert len(find(render_page(store, "/postmortem"), "arrow")) == 1


def test_a_run_over_the_limits_keeps_its_fault_and_says_what_is_omitted(store, monkeypatch):
    monkeypatch.setattr(swimlanes, "_MAX_STATIC_BARS", 100)
    monkeypatch.setattr(connections, "_MAX_STATIC_ARROWS", 150)
    fill(store, queue_run(200))
    html = export(store)
    timeline = timeline_of(html)
    assert 50 < len(find(timeline, "turn")) <= 52
    arrows = [arrow.attributes["class"] for arrow in find(timeline, "arrow")]
    assert arrows == ["arrow message"] * 100 + ["arrow message fault"]
    assert find(timeline, "failed")
    assert find(timeline, "density")
    assert "99 arrows not drawn" in html
    assert "zoom" not in text(timeline_section(html))


def test_a_span_alone_selects_its_run(store):
    earlier, later = hostile_run(), hostile_run(60)
    fill(store, earlier.spans, later.spans)
    assert f"run {later.id}" in export(store)
    assert f"run {earlier.id}" in export(store, from_span=earlier.spans[1].span_id)


def test_findings_come_with_their_advice(store):
    fill(store, queue_run(1))
    advice = texts(TreeBuilder(export(store)).root, "advice")
    kinds = KINDS["error"], KINDS["malformed_payload"]
    assert advice == [f"{kind.title}: {kind.advice}" for kind in kinds]


def test_a_run_without_findings_says_what_was_not_checked(store):
    fill(store, swapped_figure(stated="6840"))
    html = export(store)
    assert 'class="verdict plain"' in html
    assert (html.count("Not checked:"), html.count("hoptrace why")) == (1, 1)


def test_a_wrong_answer_has_its_suspects_evidence_and_steps(store):
    db = fill(store, swapped_figure())
    db.score("correct", 0, run_id=db.runs()["run_id"][0], comment='"8640" is wrong')
    tree = TreeBuilder(export(store))
    links = [link.attributes["href"][1:] for link in find(tree.root, "suspects", "a")]
    assert len(links) == db.postmortem().suspects.height
    assert set(links) <= {node.attributes.get("id") for node in tree.elements}
    assert "Team plan: 8640 users." in texts(tree.root, "table", "excerpt")
    assert 'called sql {"plan": "team"}→ team: 6840 users' in texts(tree.root, "story", "li")
