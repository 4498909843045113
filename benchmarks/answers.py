"""Measures `why`, the findings and the suspects on labelled runs whose answers are wrong."""

import argparse
import tempfile
from pathlib import Path

from wrong_answers.scores import read_runs, score_tau_bench, score_team_runs

RUNS = Path(__file__).parent / "wrong_answers" / "runs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        help="labelled runs (.jsonl), or one file of τ-bench's results (.json). "
        "Default: the held-out runs",
    )
    files = parser.parse_args().files or sorted((RUNS / "held_out").glob("*.jsonl"))
    with tempfile.TemporaryDirectory() as store:
        if files[0].suffix == ".json":
            print(score_tau_bench(Path(store), files[0]).table())
        else:
            print(score_team_runs(Path(store), read_runs(files)).table())


if __name__ == "__main__":
    main()
