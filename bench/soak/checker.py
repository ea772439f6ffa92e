"""Compares what a relay acknowledged with what arrived. It imports nothing of relay's.

A journal is plain data:

    acknowledged  {"bell": [ts], "event": [dedupe]}, for each post that got a 2xx
    readers       {name: {"log", "kind", "connections": [{"after", "hello", "frames"}]}}
    posted_at     {ts or dedupe: when it was first posted}
    payloads      {dedupe: the digest of the body that a hook was sent}
    traits        {dedupe: the names of the filters on content that it was written to match}
    events        all that one reader got of the event log, in order
    jobs          as `monitor_checker` describes them
    chats         {path: {"log", "owed", "trait", "messages": [{"at", "text"}], "failures": count}}
    receivers     {path: {"log", "owed": [how its keys begin], "trait", "dead": [dedupe],
                          "dead_bells": count, "may_die": bool,
                          "accepted": [{"at", "key", "seq", "id", and for a hook's,
                                        "payload" and "signed"}]}}
                  and, where they apply, "pauses": [{"from", "until"}],
                  "replays": [{"after", "at"}] and "forward": {"kills", "gave_up"}
    pending       how many deliveries were still waiting at the end
    integrity     what `relay check` said

An event's dedupe starts with its kind, or with its hook's id. So does the key that stands for
an event of relay's own, which has no dedupe.
"""

from itertools import pairwise

from bench.soak import chat_checker, monitor_checker


def identity(frame):
    if frame["type"] == "bell":
        return frame["bell"]["ts"]
    return _key_of(frame["event"])


def _key_of(event):
    return event["dedupe"] or f"{event['kind']} {event['id']}"


def faults(journal):
    found, meanings = [], {}
    for name, reader in journal["readers"].items():
        found += [f"{name}: {fault}" for fault in _reader_faults(journal, reader, meanings)]
    for path, receiver in journal["receivers"].items():
        for check in (_losses, _alterations, _pause_faults, _replay_faults, _forward_faults):
            found += [f"{path}: {fault}" for fault in check(journal, receiver)]
    for path, chat in journal["chats"].items():
        found += [f"{path}: {fault}" for fault in _chat_faults(journal, chat)]
    if not any(chat["failures"] for chat in journal["chats"].values()):
        found.append("no chat failed, so nothing was shown of that")
    own_events = [event for event in journal["events"] if event["source"] == "relay"]
    found += monitor_checker.faults(journal["jobs"], own_events)
    epochs = {
        connection["hello"]["epoch"]
        for reader in journal["readers"].values()
        for connection in reader["connections"]
    }
    if len(epochs) != 1:
        found.append(f"there were {len(epochs)} epochs")
    if journal["pending"]:
        found.append(f"{journal['pending']} deliveries are neither done nor dead")
    if journal["integrity"] != "ok":
        found.append(f"the storage is damaged: {journal['integrity']}")
    if not all(journal["acknowledged"].values()):
        found.append("nothing was acknowledged, so nothing was shown")
    return found


def _owed(journal, log, *beginnings):
    return {key for key in journal["acknowledged"][log] if key.startswith(beginnings)}


def _matches(journal, taker, key):
    """`taker` is a receiver or a chat."""
    has_trait = taker["trait"] is None or taker["trait"] in journal["traits"].get(key, ())
    return has_trait and key.startswith(tuple(taker["owed"]))


def _owed_to(journal, taker):
    return {key for key in journal["acknowledged"][taker["log"]] if _matches(journal, taker, key)}


def _reader_faults(journal, reader, meanings):
    received = []
    for connection in reader["connections"]:
        hello, last = connection["hello"], connection["after"]
        if hello["gap"] or hello["seq"] != last:
            yield f"asked to resume after {last}, and was told {hello}"
        for frame in connection["frames"]:
            seq, key = frame["seq"], identity(frame)
            if seq <= last or (seq != last + 1 and not reader["kind"]):
                yield f"{seq} came after {last}"
            if meanings.setdefault((reader["log"], seq), key) != key:
                yield f"{seq} named two different entries"
            if not key.startswith(reader["kind"]):
                yield f"{key} is outside its filter"
            last = seq
            received.append(key)
    if len(set(received)) != len(received):
        yield f"{len(received) - len(set(received))} came twice"
    if lost := _owed(journal, reader["log"], reader["kind"]) - set(received):
        yield f"{len(lost)} acknowledged never came, such as {min(lost)}"


def _losses(journal, receiver):
    owed = _owed_to(journal, receiver)
    unexplained = owed - {each["key"] for each in receiver["accepted"]} - set(receiver["dead"])
    if not owed:
        yield "it was owed nothing, so nothing was shown"
    elif receiver["trait"] and owed == _owed(journal, receiver["log"], *receiver["owed"]):
        yield "its filter had nothing to leave out, so nothing was shown"
    if len(unexplained) > receiver["dead_bells"]:
        yield f"{len(unexplained)} neither came nor died, such as {min(unexplained)}"
    if (receiver["dead"] or receiver["dead_bells"]) and not receiver["may_die"]:
        yield "a delivery died though its receiver never refused one"


def _alterations(journal, receiver):
    ids, keys = {}, {}
    for each in receiver["accepted"]:
        key = each["key"]
        if not _matches(journal, receiver, key):
            yield f"{key} is outside its filter"
        if ids.setdefault(key, each["id"]) != each["id"] or keys.setdefault(each["id"], key) != key:
            yield f"{key} does not have one id of its own"
        if each.get("payload") != journal["payloads"].get(key):
            yield f"{key} came with other bytes"
        if key in journal["payloads"] and not each["signed"]:
            yield f"{key} came with a wrong signature"


def _chat_faults(journal, chat):
    """A summary also counts events that were stored but not acknowledged, so the log is needed."""
    events = [event for event in journal["events"] if _matches(journal, chat, _key_of(event))]
    told_at, wrong_messages = chat_checker.coverage(chat["messages"], events)
    yield from wrong_messages
    owed = _owed_to(journal, chat) | set(map(_key_of, events))
    if not owed:
        yield "it was owed nothing, so nothing was shown"
    if untold := owed - {_key_of(event) for event in events if event["id"] in told_at}:
        yield f"{len(untold)} were in no message, such as {min(untold)}"


def _pause_faults(journal, receiver):
    """What was posted before a pause may still be in flight, so only what came later counts."""
    for pause in receiver.get("pauses", ()):
        for each in receiver["accepted"]:
            if pause["from"] < journal["posted_at"][each["key"]] and each["at"] < pause["until"]:
                yield f"{each['key']} was sent during a pause"


def _replay_faults(journal, receiver):
    for replay in receiver.get("replays", ()):
        asked = [each for each in receiver["accepted"] if each["seq"] > replay["after"]]
        again = {each["key"] for each in asked if each["at"] > replay["at"]}
        if missed := {each["key"] for each in asked} - again:
            yield f"a replay left out {len(missed)}, such as {min(missed)}"


def _forward_faults(journal, receiver):
    if not (forward := receiver.get("forward")):
        return
    steps = [b["seq"] - a["seq"] for a, b in pairwise(receiver["accepted"])]
    if any(step < 0 for step in steps):
        yield "they came out of order"
    if steps.count(0) > forward["kills"]:
        yield f"{steps.count(0)} came twice, for {forward['kills']} kills"
    for words in forward["gave_up"]:
        yield f"the command gave up: {words}"
