"""`delete` leaves nothing of a run in a lake's files, and acts only on a lake that is named."""

import shutil
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.query import open_query
from hoptrace_collector.lake.deletion import delete_runs
from hoptrace_collector.lake.job import driver
from hoptrace_collector.lake.job.engine import in_process_engine
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.retention.removal import RemovalRequest
from support import lakes
from support.lakes import DAY, attribute, contents, put, span_ids, span_ids_in_files
from support.literal import Trace
from support.processes import hoptrace
from support.stores import fill

pytestmark = pytest.mark.slow
USER, SECRET = "ada@example.com", "my diagnosis"


def spans_of_user_and_others():
    """The user's first run sends a message, and is scored days later. The second is shared."""
    first, second, receiver = Trace("hoptrace"), Trace("hoptrace"), Trace()
    turn = first.agent("doctor", 0, 9, more={"user.id": USER})
    first.chat(1, 2, turn, more={"gen_ai.input.messages": SECRET * 1000})
    shared = second.agent("doctor", 20, 23, more={"user.id": "another user"})
    second.chat(21, 22, shared, more={"user.id": USER})
    receiver.receive(4, 4, receiver.agent("clerk", 4, 5), first.send(3, turn))
    theirs = [*first.spans, *second.spans, lakes.score(turn, 3 * DAY)]
    return theirs, receiver.spans + lakes.workload(2) + lakes.conversations(2)


THEIRS, OTHERS = spans_of_user_and_others()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A lake with outdated facts, repeated spans, merged files and a file not yet attributed."""
    lake = tmp_path_factory.mktemp("original")
    put(lake, THEIRS[:2])
    attribute(lake)
    lakes.put_in_pieces(lake, THEIRS[:-2] + OTHERS, 8)
    assert attribute(lake).replaced
    put(lake, THEIRS[-2:])
    return lake


@pytest.fixture
def lake(original, tmp_path):
    return shutil.copytree(original, tmp_path / "lake")


def delete_user(lake):
    return delete_runs(Lake(lake), RemovalRequest(user=USER))


def assert_erased(lake):
    for path, content in contents(lake).items():
        text = str(pq.read_table(path).to_pylist() if path.suffix == ".parquet" else content)
        assert not [word for word in (USER, SECRET, "doctor") if word in text], path
    assert span_ids_in_files(lake) == span_ids(OTHERS)
    assert connect(lake).sql("select count(*) from spans").item() == len(OTHERS)


def test_a_user_is_deleted_from_every_file(lake, store):
    assert "removed 2 runs (6 spans)" in hoptrace("delete", "--user", USER, "--store", lake).stdout
    assert_erased(lake)
    fill(store, OTHERS)
    lakes.assert_same_facts(lake, store)


def test_a_run_of_several_traces_is_deleted_as_in_a_store(tmp_path, store):
    lake, spans = tmp_path / "lake", lakes.related_traces()
    put(lake, spans)
    fill(store, spans)
    arguments = "delete", "--run", spans[0].trace_id, "--store"
    from_lake, from_store = (hoptrace(*arguments, each).stdout for each in (lake, store))
    assert from_store.startswith(from_lake.strip())
    lakes.assert_same_facts(lake, store)
    assert "no run's id starts with" in hoptrace(*arguments, lake, check=False).stderr


def test_a_lake_that_is_not_named_is_never_changed(lake, store, tmp_path):
    lake = lake.rename(tmp_path / ".hoptrace")
    fill(store, THEIRS)
    hoptrace("export", lake, "--store", store)
    before, delete = contents(lake), ("delete", "--user", USER)
    for result in (
        hoptrace(*delete, check=False, HOPTRACE_STORE=lake),
        hoptrace(*delete, "--store", "", check=False, HOPTRACE_STORE=lake),
        hoptrace(*delete, check=False, cwd=tmp_path, HOPTRACE_STORE=""),
    ):
        assert (result.returncode, "name it with --store" in result.stderr) == (1, True)
    assert f"delete it with --store {lake}" in hoptrace(*delete, "--store", store).stderr
    assert "would remove 1 run" in hoptrace(*delete, "--dry-run", "--store", lake).stdout
    prune = hoptrace("prune", "--older-than", "1s", "--store", lake, check=False)
    assert "cannot be pruned" in prune.stderr
    assert contents(lake) == before


def test_a_deletion_can_be_killed_at_any_step(lake):
    attribute(lake)
    for state in lakes.states_if_killed(lake, lambda: delete_user(lake)):
        count = connect(state).sql("select count(*) from spans").item()
        assert count in (len(OTHERS), len(OTHERS + THEIRS))
        delete_user(state)
        assert_erased(state)


def test_a_job_that_began_earlier_does_not_bring_the_data_back(lake):
    @contextmanager
    def overtaken_engine(partitions):
        with in_process_engine(partitions) as engine:
            yield engine
        delete_user(lake)

    driver.attribute_lake(Lake(lake), overtaken_engine, 2**25)
    assert_erased(lake)


def test_a_reader_that_began_earlier_gets_an_error_and_not_a_part(lake):
    with open_query(lake) as query:
        delete_user(lake)
        for view in ("spans", "runs"):
            with pytest.raises(HoptraceError, match="changed while it was being read"):
                query(f"from {view}", {})


def test_deleted_spans_can_be_exported_again(lake):
    delete_user(lake)
    put(lake, THEIRS[-2:])
    attribute(lake)
    assert span_ids_in_files(lake) == span_ids(OTHERS + THEIRS[-2:])
