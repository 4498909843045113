"""Each kind of finding is declared once, and everything else follows from the declaration."""

import importlib
import pkgutil

import pytest

from hoptrace_analysis import findings
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.model import Finding, FindingKind, Severity
from hoptrace_analysis.rootcause.verdict import VerdictKind
from support.literal import job
from support.stores import fill


def test_every_declared_kind_is_listed_under_its_own_name():
    modules = pkgutil.iter_modules(findings.__path__, f"{findings.__name__}.")
    values = (v for module in modules for v in vars(importlib.import_module(module.name)).values())
    assert {value for value in values if isinstance(value, FindingKind)} == set(KINDS.values())


@pytest.mark.parametrize(
    ("severity", "verdict"),
    [(Severity.HIGH, VerdictKind.WARNING), (Severity.WASTE, VerdictKind.NO_FINDING)],
)
def test_a_new_kind_needs_only_its_declaration(store, monkeypatch, severity, verdict):
    def detect(run):
        step = run.calls[0].step
        yield Finding(kind, step, step, "the first call was made", step.start)

    kind = FindingKind("first_call", severity, "First call", "Make no calls.", detect)
    monkeypatch.setitem(KINDS, kind.name, kind)
    db = fill(store, job())
    report = db.postmortem()
    assert db.sql("select kind from findings").item() == report.findings["kind"].item() == kind.name
    assert report.verdict_parts.kind is verdict
    assert "verdict_parts" not in report.to_dict()
    assert db.check({"forbidden_findings": [kind.name]})["status"].to_list() == ["ok", "breached"]
