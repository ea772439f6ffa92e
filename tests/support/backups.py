"""Export and import, by their calls."""


def export(relay):
    page = relay.get("/api/export")
    records = page["records"]
    while page["next"]:
        page = relay.get(f"/api/export?after={page['next']}")
        records += page["records"]
    return records


def beginning(records, **choices):
    header = {name: value for name, value in records[0].items() if name not in ("type", "version")}
    return {"file": "backup"} | header | choices


def begin(relay, records, **choices):
    return relay.ok("POST", "/api/import", beginning(records, **choices))["imported"]


def send(relay, records, start, count):
    body = {"file": "backup", "start": start, "records": records[start : start + count]}
    return relay.call("POST", "/api/import/records", body)


def restore(relay, records, at_once=7, **choices):
    done = begin(relay, records, **choices)
    while done < len(records):
        answer = send(relay, records, done, at_once)
        assert answer.is_success, answer.text
        done = answer.json()["imported"]
