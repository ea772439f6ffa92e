"""Where each sender is given a hook's URL, and which side makes the secret."""

from typing import NamedTuple


class HookSender(NamedTuple):
    where: str  # a sentence that leads to the sender's form
    # What to enter there, by the form's own labels. {url}, {secret} and {header} are filled in.
    fields: dict[str, str]
    # Only for a sender that makes the secret itself. For the others, the command makes one.
    secret_place: str = ""
    note: str = ""


SENDERS = {
    "github": HookSender(
        "In the repository on GitHub, open Settings > Webhooks > Add webhook, and enter:",
        {"Payload URL": "{url}", "Content type": "application/json", "Secret": "{secret}"},
        note="Choose its events there too. By default, GitHub sends only pushes. Gitea, Forgejo "
        "and Gogs take the same three values.",
    ),
    "stripe": HookSender(
        "In Stripe's Workbench, open Webhooks, create a destination of the type Webhook endpoint, "
        "and enter:",
        {"Endpoint URL": "{url}"},
        secret_place="Reveal its signing secret, which starts with whsec_.",
    ),
    "gitlab": HookSender(
        "In the project on GitLab, open Settings > Webhooks > Add new webhook, and enter:",
        {"URL": "{url}", "Secret token": "{secret}"},
        note="From GitLab 19.0, a signing token is safer. Generate one in that form, and add this "
        "hook again with --own-secret --replace.",
    ),
    "bitbucket": HookSender(
        "In the repository on Bitbucket, open Repository settings > Webhooks, add one, and enter:",
        {"URL": "{url}", "Secret": "{secret}"},
        note="Choose its triggers there too. By default, Bitbucket sends only pushes.",
    ),
    "shopify": HookSender(
        "In your Shopify admin, open Settings > Notifications > Webhooks > Create webhook, "
        "and enter:",
        {"URL": "{url}", "Format": "JSON"},
        secret_place="That page shows the secret that it signs with. An app's webhooks are signed "
        "with the app's client secret instead.",
    ),
    "linear": HookSender(
        "In Linear, open Settings > API > New webhook, and enter:",
        {"URL": "{url}"},
        secret_place="The webhook's page then shows its signing secret.",
    ),
    "sentry": HookSender(
        "In Sentry, open Settings > Custom Integrations, create an internal integration, "
        "and enter:",
        {"Webhook URL": "{url}"},
        secret_place="Once you save it, Sentry shows its client secret.",
    ),
    "standard": HookSender(
        "In the sender's webhook settings, add an endpoint:",
        {"URL": "{url}"},
        secret_place="The sender then shows its signing secret, which starts with whsec_.",
    ),
    "hmac": HookSender(
        "Have the sender post to the URL, with the body's HMAC-SHA256 in the header:",
        {"URL": "{url}", "Header": "{header}", "Secret": "{secret}"},
        note="If the sender makes the secret itself, add this hook again with --own-secret "
        "--replace. ?kind=backup.done sets the event's kind.",
    ),
    "token": HookSender(
        "Have the sender post to the URL with the header, or else to the URL with the secret:",
        {
            "URL": "{url}",
            "Header": "Authorization: Bearer {secret}",
            "URL with the secret": "{url}/{secret}",
        },
        note="The secret also works as a Basic password. ?kind=backup.done sets the event's kind.",
    ),
}
