"""What relay must know of a sender: how it signs, what names a webhook, and its headline.

Headlines have more readers than payloads do. So a sender picks the fields that it shows, and never
picks a customer, an email address, a secret, or an exception's message.
"""

from collections.abc import Callable
from typing import NamedTuple

from relay.base.bodies import Document
from relay.sources.senders.proofs import Headers, Proof


class Headline(NamedTuple):
    """An empty subject or summary is replaced by a generic one."""

    subject: str = ""
    summary: str = ""
    link: str = ""


class Received(NamedTuple):
    """A verified webhook, whose body may hold anything or nothing."""

    kind: str
    headers: Headers
    body: Document

    def text(self, *paths: str) -> str:
        """The first value that the body has at one of these paths.

        JavaScript cannot hold every whole number from 2^53, and those read as missing. So show or
        link to an id only if it is there.
        """
        return next(filter(None, map(self.body.text, filter(None, paths))), "")

    def header(self, *names: str) -> str:
        return next(filter(None, map(self.headers.get, names)), "")


def _no_headline(webhook: Received) -> Headline:
    return Headline()


class Scheme(NamedTuple):
    proofs: tuple[Proof, ...]  # The first is the usual one.
    # Each place in `id` and `kind` is a header's name or, after a dot, a path in the body.
    id: tuple[str, ...]  # the first that is there
    kind: tuple[tuple[str, ...], ...]  # for each segment, the first that is there; or else ?kind=
    headline: Callable[[Received], Headline] = _no_headline
    unchecked: tuple[Proof, ...] = ()  # not trusted, but made afresh for a receiver that reads them
    proofs_agree: bool = False  # They are one signature under several names.
    form_field: str | None = None  # holds the JSON, if the body is a form
    takes_secret_in_path: bool = False
