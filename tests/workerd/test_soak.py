import copy

import pytest

from bench.soak import checker, sabotage
from bench.soak.run import soak


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return soak(tmp_path_factory.mktemp("soak"), seconds=18, kills=2, seed=1)


def test_nothing_is_lost_through_kills_and_failing_writes(journal):
    assert (checker.faults(journal), journal["integrity"]) == ([], "ok")
    assert 503 in journal["statuses"]


def longest_connection(journal):
    connections = journal["readers"]["prompt websocket bell"]["connections"]
    return max((connection["frames"] for connection in connections), key=len)


@pytest.mark.parametrize(
    ("falsify", "fault"),
    [
        (lambda journal: journal["acknowledged"]["bell"].append("1.1"), "never came"),
        (lambda journal: longest_connection(journal).reverse(), "came after"),
        (lambda journal: (frames := longest_connection(journal)).append(frames[-1]), "came twice"),
        (lambda journal: journal["hooks"]["/steady"]["accepted"].clear(), "neither came nor died"),
        (lambda journal: journal.update(pending=1), "neither done nor dead"),
    ],
)
def test_the_checker_notices_a_falsified_journal(journal, falsify, fault):
    falsify(falsified := copy.deepcopy(journal))
    assert any(fault in found for found in checker.faults(falsified))


@pytest.mark.parametrize("name", sabotage.BREAKAGES)
def test_each_breakage_of_make_soak_still_applies(tmp_path, name):
    file, _, instead, _ = sabotage.BREAKAGES[name]
    assert instead in (sabotage.broken_copy(tmp_path, name).folder / "src" / file).read_text()
