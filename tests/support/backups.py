"""Export and import, by their calls."""


def export(relay):
    page = relay.get("/api/export")
    records = page["records"]
    while page["next"]:
        page = relay.get(f"/api/export?after={page['next']}")
        records += page["records"]
    return records


def begin(relay, records, file="backup"):
    header = {name: records[0][name] for name in ("last_id", "key_epoch")}
    return relay.ok("POST", "/api/import", {"file": file} | header)["imported"]


def send(relay, records, start, count):
    body = {"file": "backup", "start": start, "records": records[start : start + count]}
    return relay.call("POST", "/api/import/records", body)


def restore(relay, records, at_once=7):
    done = begin(relay, records)
    while done < len(records):
        answer = send(relay, records, done, at_once)
        assert answer.is_success, answer.text
        done = answer.json()["imported"]
