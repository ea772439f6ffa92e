"""Which command lines with a mistake before the command still run a job."""

import sys

import pytest

from tests.support.stand_ins import in_process


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were run unreported. The real function would end this process."""
    ran = []

    def run_unreported(job, mistake):
        ran.append(job)
        sys.exit(0)

    monkeypatch.setattr("relay_cli.app.run_unreported", run_unreported)
    return ran


@pytest.mark.parametrize(
    "line",
    [
        "--profle home run backup",
        "--profle dev run export",
        "--tokn=secret run backup",
        "--no-output run backup",
        "--profile dev --every 1h run backup",
        "--token run backup",  # as an unset variable leaves it
    ],
)
def test_a_mistake_before_run_does_not_stop_the_job(capsys, jobs, line):
    in_process(capsys, *line.split(), "--", "job", "--", "-v")
    assert jobs == [["job", "--", "-v"]]


@pytest.mark.parametrize(
    "line",
    [
        "--profle home publish run -- text",
        "--json publish run -- text",
        "--profle=home pubish run -- text",
        "pubish run -- text",
        "--profle home -- run text",
        "--profle home run backup",
    ],
)
def test_any_other_line_with_a_mistake_runs_nothing(capsys, jobs, line):
    assert in_process(capsys, *line.split()).status == 2
    assert jobs == []
