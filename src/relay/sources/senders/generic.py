"""The schemes that belong to no one sender."""

from relay.sources.senders import alertmanager
from relay.sources.senders.proofs import Authorization, StandardSignature
from relay.sources.senders.scheme import Headline, Received, Scheme


def headline(webhook: Received) -> Headline:
    # Grafana's alerts have a title and a message too, but those list every label.
    if alertmanager.is_alert_group(webhook):
        return alertmanager.headline(webhook)
    # Without a title, the text is as likely to be a customer's message as a note for the reader.
    if not (title := webhook.text("title").strip()):
        return Headline()
    # Not `url`, which is often an API's, or a key to the thing itself.
    return Headline(title, webhook.text("message", "body", "text"), webhook.text("link"))


STANDARD = Scheme(
    (StandardSignature("webhook"), StandardSignature("svix")),
    id=("webhook-id", "svix-id"),
    kind=((".type",),),
)
# Each hook names its own header, so `scheme_of` adds the proof.
HMAC = Scheme((), id=("idempotency-key",), kind=(), headline=headline)
TOKEN = HMAC._replace(proofs=(Authorization(),), takes_secret_in_path=True)
