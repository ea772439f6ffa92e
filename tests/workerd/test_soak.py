import copy
import math
from datetime import UTC, datetime

import pytest

from bench.soak import checker, monitor_checker, sabotage
from bench.soak.run import soak


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return soak(tmp_path_factory.mktemp("soak"), seconds=18, kills=2, seed=1)


def test_nothing_is_lost_through_kills_and_outages(journal):
    # A monitor's shortest period is a minute, so only a longer soak has a deadline in it.
    not_shown = {monitor_checker.NO_JOB_STOPPED, monitor_checker.NO_JOB_LASTED}
    assert set(checker.faults(journal)) - not_shown == set()
    assert 503 in journal["statuses"]
    assert journal["receivers"]["/paused"]["pauses"]
    assert journal["receivers"]["/replayed"]["replays"]


def longest_connection(journal):
    connections = journal["readers"]["prompt websocket bell"]["connections"]
    return max((connection["frames"] for connection in connections), key=len)


def accepted(journal, path):
    return journal["receivers"][path]["accepted"]


def pause_throughout(journal):
    journal["receivers"]["/paused"]["pauses"].append({"from": 0, "until": math.inf})


def replay_at_the_end(journal):
    journal["receivers"]["/replayed"]["replays"].append({"after": 0, "at": math.inf})


def repeat_the_last(entries, times=1, **changed):
    entries += [entries[-1] | changed] * times


def messages(journal, path="/chat/all"):
    return journal["chats"][path]["messages"]


def summary_of(count, after, listed="order"):
    text = f"{count} events\n• shop: {listed}\nhttp://relay.test/?after={after}"
    return {"at": 0, "text": text}


def tell_only(journal, count, listed=None):
    """Leaves one message, which begins at the first event that the chat matches."""
    first = next(event for event in journal["events"] if event["source"] == "shop")
    messages(journal)[:] = [summary_of(count, first["id"] - 1, listed or first["subject"])]


def tell_the_second_again(journal):
    tell_only(journal, 3)
    second = [event for event in journal["events"] if event["source"] == "shop"][1]
    messages(journal).append(summary_of(2, second["id"] - 1, second["subject"]))


def give_every_post(journal, *traits):
    journal["traits"] = dict.fromkeys(journal["traits"], traits)


def alerts(journal, kind):
    about_a_job = (event for event in journal["events"] if event["kind"] == kind)
    return [event for event in about_a_job if event["data"]["monitor"] == "failing-0"]


def lose_an_alert(journal, kind):
    journal["events"].remove(alerts(journal, kind)[0])


def repeat_an_alert(journal, kind):
    alert = alerts(journal, kind)[0]
    journal["events"].insert(journal["events"].index(alert), alert)


def alarm_about_the_healthy_job(journal, after_sec, next_ping_after_sec):
    """The job pings once more, and is said to have missed a run. It is allowed 65 s."""
    pings = journal["jobs"]["healthy"]["pings"]
    last_at = pings[-1]["acknowledged"]
    ping_at = last_at + next_ping_after_sec
    pings.append({"failed": False, "sent": ping_at, "acknowledged": ping_at})
    for kind, at in (("monitor.down", last_at + after_sec), ("monitor.up", ping_at)):
        alert = alerts(journal, kind)[0] | {"data": {"monitor": "healthy", "reason": "missed"}}
        received_at = datetime.fromtimestamp(at, UTC).isoformat()
        journal["events"].append(alert | {"received_at": received_at})


def reach_a_daily_limit(journal):
    capped = {"kind": "alerts.capped", "subject": "Too many alerts about monitors"}
    alerts(journal, "monitor.up")[0].update(capped)


def stop_every_job_from_pinging(journal):
    for job in journal["jobs"].values():
        del job["pings"][1:]


def test_the_checker_accepts_a_stop_that_was_noticed_in_time(journal):
    alarm_about_the_healthy_job(extended := copy.deepcopy(journal), 70, 80)
    own_events = [event for event in extended["events"] if event["source"] == "relay"]
    found = set(monitor_checker.faults(extended["jobs"], own_events))
    assert found <= {monitor_checker.NO_JOB_LASTED}


@pytest.mark.parametrize(
    ("falsify", "fault"),
    [
        (lambda journal: journal["acknowledged"]["bell"].append("1.1"), "never came"),
        (lambda journal: longest_connection(journal).reverse(), "came after"),
        (lambda journal: repeat_the_last(longest_connection(journal)), "came twice"),
        (lambda journal: accepted(journal, "/steady").clear(), "neither came nor died"),
        (lambda journal: repeat_the_last(accepted(journal, "/steady"), id="new"), "one id"),
        (lambda journal: accepted(journal, "/original")[0].update(payload=""), "other bytes"),
        (lambda journal: accepted(journal, "/forward")[0].update(signed=False), "signature"),
        (lambda journal: accepted(journal, "/forward").reverse(), "out of order"),
        (lambda journal: repeat_the_last(accepted(journal, "/forward"), 2), "twice, for 1 kills"),
        (pause_throughout, "during a pause"),
        (replay_at_the_end, "a replay left out"),
        (lambda journal: journal.update(pending=1), "neither done nor dead"),
        (lambda journal: accepted(journal, "/fields").clear(), "/fields: "),
        (lambda journal: accepted(journal, "/payloads").clear(), "/payloads: "),
        (give_every_post, "/words: it was owed nothing"),
        (give_every_post, "is outside its filter"),
        (lambda journal: give_every_post(journal, "urgent"), "nothing to leave out"),
        (give_every_post, "/chat/words: it was owed nothing"),
        (give_every_post, "/chat/payloads: a message is outside its filter"),
        (lambda journal: tell_only(journal, 2), "in no message"),
        (lambda journal: messages(journal, "/chat/monitors").clear(), "in no message"),
        (lambda journal: tell_only(journal, 999), "counted 999 events"),
        (lambda journal: tell_only(journal, 2, listed="another"), "in place of event"),
        (tell_the_second_again, "told of again"),
        (lambda journal: lose_an_alert(journal, "monitor.down"), "not its monitor.down"),
        (lambda journal: lose_an_alert(journal, "monitor.up"), "failing-0 recovered"),
        (lambda journal: repeat_an_alert(journal, "monitor.down"), "failing-0 "),
        (lambda journal: repeat_an_alert(journal, "monitor.up"), "failing-0 "),
        (lambda journal: alarm_about_the_healthy_job(journal, 10, 20), "false alarm: "),
        (lambda journal: alarm_about_the_healthy_job(journal, 299, 300), "healthy stopped"),
        (stop_every_job_from_pinging, "no job failed"),
        (reach_a_daily_limit, "a daily limit"),
    ],
)
def test_the_checker_notices_a_falsified_journal(journal, falsify, fault):
    falsify(falsified := copy.deepcopy(journal))
    assert any(fault in found for found in checker.faults(falsified))


@pytest.mark.parametrize("name", sabotage.BREAKAGES)
def test_each_breakage_of_make_soak_still_applies(tmp_path, name):
    file, _, instead, _ = sabotage.BREAKAGES[name]
    assert instead in (sabotage.broken_copy(tmp_path, name).folder / "src" / file).read_text()
