"""One event, app or delivery in full. It is all Text, so that none of it is markup."""

from collections.abc import Mapping

from rich.text import Text

from relay_cli.display import Record, phrases, plain, plain_lines, safe_json, tables
from relay_cli.display.phrases import local_time
from relay_cli.display.tables import Columns
from relay_client import Relay, RelayError

PAYLOAD_BYTES = 32 * 1024  # Laying out a whole MiB would freeze the screen.
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S %Z"


async def of_event(relay: Relay, event: Record) -> Text:
    facts = {name: event[name] for name in ("id", "source", "kind", "link", "dedupe")}
    for name in ("occurred", "received"):
        facts[name] = local_time(event[f"{name}_at"], _TO_THE_SECOND)
    headline = Text.assemble((plain(event["subject"]), "bold"), "\n", plain(event["summary"]))
    parts = [headline, _facts(facts)]
    if event["data"] is not None:
        parts.append(Text(safe_json(event["data"], indent=2)))
    if event["payload"]:
        parts += [_heading("Payload"), await _payload(relay, event["id"])]
    return _paragraphs(*parts)


async def _payload(relay: Relay, event_id: int) -> Text:
    try:
        body = await relay.get_payload(event_id)
    except RelayError as error:
        return Text(plain(error), "dim")
    text = Text(plain_lines(body[:PAYLOAD_BYTES]))
    if len(body) > PAYLOAD_BYTES:
        text.append(f"\n… `relay events payload {event_id}` prints all of it.", "dim")
    return text


async def of_app(relay: Relay, app: Record) -> Text:
    subscriptions = [each async for each in relay.all_subscriptions(app["id"])]
    return _paragraphs(
        _heading(app["name"]),
        _record(app, tables.APPS),
        _heading(phrases.counted(len(subscriptions), "subscription")),
        *(_record(each, tables.SUBSCRIPTION) for each in subscriptions),
    )


async def of_delivery(relay: Relay, delivery: Record) -> Text:
    """A delivery with its attempts. One of a bell does not name the bell, so it gets them all."""
    subscription = await relay.get_subscription(delivery["app"], delivery["subscription_id"])
    attempts = [
        each for each in subscription["attempts"] if delivery["event_id"] in (None, each["seq"])
    ]
    return _paragraphs(
        _heading(f"A delivery to {delivery['app']}"),
        _record(delivery, tables.DELIVERY),
        _heading(f"Subscription {subscription['id']} is {subscription['state']}"),
        *(_record(each, tables.ATTEMPTS) for each in attempts),
        *([] if attempts else [Text("None of its latest attempts was for this delivery.", "dim")]),
    )


def _heading(words: str) -> Text:
    return Text(plain(words), "bold")


def _record(record: Record, columns: Columns) -> Text:
    return _facts({name: read(record) for name, read in columns.items()})


def _facts(facts: Mapping[str, object]) -> Text:
    return Text("\n").join(
        Text.assemble((f"{name:<14}", "dim"), plain(value))
        for name, value in facts.items()
        if value not in (None, "")
    )


def _paragraphs(*parts: Text) -> Text:
    return Text("\n\n").join(parts)
