"""Other people's webhooks: verifying one, saying what of it to keep, and signing it afresh."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from contextlib import suppress

from relay.base.bodies import LONGEST_TEXT, Body, Document
from relay.base.errors import Invalid, Unauthorized
from relay.base.limits import MAX_KEPT_HEADERS, MAX_SUBJECT, MAX_SUMMARY
from relay.base.records import Draft, Payload
from relay.base.setting_values import Hook
from relay.base.settings import hook_variable
from relay.base.web import Request
from relay.sources.api import MAX_DEDUPE, MAX_KIND, MAX_LINK, read_link
from relay.sources.header_names import is_private
from relay.sources.redaction import is_safe_link, redacted
from relay.sources.senders.proofs import Proof, Signed, looks_like_a_signature
from relay.sources.senders.scheme import Received
from relay.sources.senders.schemes import scheme_of
from relay.sources.text import one_line

DEFAULT_KIND = "webhook"

# Verifying, which the Worker does


class Claims:
    """The signatures and secrets that a request's headers and path offer.

    Making one raises Unauthorized if none of them could hold, so such a request's body is never
    read.
    """

    def __init__(self, hook: Hook, request: Request, in_path: str | None, now: int) -> None:
        self._hook = hook
        self._signatures: dict[Proof, Signed] = {}
        self._with_secret: list[Proof] = []
        self._macs: dict[tuple[bytes, bytes], bytes] = {}  # by key and prefix
        self._secret_in_path = bool(in_path and self._is_secret(in_path))

        proofs = scheme_of(hook).proofs
        missing = Unauthorized(f"The header {proofs[0].header} is missing.")
        refusal = self._wrong("secret") if in_path else missing
        for proof in _offered(hook, request):
            try:
                claim = proof.claim(request.headers, now)
            except Unauthorized as fault:
                refusal = fault  # Another proof may still hold.
                continue
            if isinstance(claim, Signed):
                self._signatures[proof] = claim
            elif self._is_secret(claim):
                self._with_secret.append(proof)
            else:
                refusal = self._wrong("secret")
        if not (self._secret_in_path or self._with_secret or self._signatures):
            raise refusal

    async def verify(self, body: Body) -> None:
        if not (self._secret_in_path or self._with_secret or await self.that_hold(body)):
            raise self._wrong("signature")

    async def that_hold(self, body: Body) -> list[Proof]:
        """The proofs in the headers that are right for this body."""
        signed = [proof for proof in self._signatures if await self._signs(proof, body)]
        return self._with_secret + signed

    def _is_secret(self, given: str) -> bool:
        encoded = given.encode(errors="replace")
        return any(hmac.compare_digest(encoded, secret.encode()) for secret in self._hook.secrets)

    async def _signs(self, proof: Proof, body: Body) -> bool:
        prefix, macs = self._signatures[proof]
        for secret in self._hook.secrets:
            expected = await self._mac(body, proof.key(secret), prefix)
            if any(hmac.compare_digest(mac, expected) for mac in macs):
                return True
        return False

    async def _mac(self, body: Body, key: bytes, prefix: bytes) -> bytes:
        """Forgejo sends one signature in four headers, and the Worker has time to hash once."""
        if (key, prefix) not in self._macs:
            self._macs[key, prefix] = await body.mac(key, prefix)
        return self._macs[key, prefix]

    def _wrong(self, what: str) -> Unauthorized:
        return Unauthorized(f"The {what} does not match {hook_variable(self._hook.id)}.")


def offers_proof(hook: Hook, request: Request) -> bool:
    return bool(_offered(hook, request))


def _offered(hook: Hook, request: Request) -> list[Proof]:
    return [proof for proof in scheme_of(hook).proofs if proof.header in request.headers]


async def _verified_proofs(
    hook: Hook, request: Request, in_path: str | None, now: int
) -> list[Proof]:
    """Which proofs held, in a request that the Worker has accepted.

    If it offered only one, that must be the one, so the body is not hashed again.
    """
    offered = _offered(hook, request)
    if (len(offered) == 1 or scheme_of(hook).proofs_agree) and not in_path:
        return offered
    with suppress(Unauthorized):  # The secret changed, or the signed time ran out, on the way here.
        return await Claims(hook, request, in_path, now).that_hold(request.content)
    return []


# Keeping. A verified body is never refused for its content.


async def draft_of(hook: Hook, request: Request, in_path: str | None, now: int) -> Draft:
    scheme, body = scheme_of(hook), request.content
    content_type = one_line(request.header("content-type"), 200) or None
    json_body = body.unwrapped(scheme.form_field) if scheme.form_field else body
    document = await json_body.document()

    def first(places: tuple[str, ...]) -> str:
        found = (_look_up(place, request, document) for place in places)
        return next(filter(None, found), "")

    named = ".".join(map(first, scheme.kind)) if scheme.kind else _asked_kind(request)
    kind = as_kind(named)
    subject, summary, link = scheme.headline(Received(kind, request.headers, document))
    proofs = await _verified_proofs(hook, request, in_path, now)
    sent = request.headers
    if not (proofs or in_path):
        # The Worker accepted it under newer settings than the object has. So any header may be the
        # one that held the signature, which must not be stored.
        sent = {name: value for name, value in sent.items() if not looks_like_a_signature(value)}
    return Draft(
        hook.id,
        kind,
        subject=_as_line(subject, MAX_SUBJECT, hook) or kind,
        summary=_as_line(summary, MAX_SUMMARY, hook) or f"A webhook of {body.size:,} bytes",
        link=_as_link(link, hook),
        dedupe=_as_dedupe(first(scheme.id), proofs_in(hook, sent)),
        payload=Payload(content_type, _kept_headers(hook, sent, request.address, proofs), body),
    )


def _look_up(place: str, request: Request, document: Document) -> str:
    return document.text(place[1:]) if place.startswith(".") else request.header(place)


def _asked_kind(request: Request) -> str:
    with suppress(Invalid):  # given twice
        return request.parameters().get("kind", "")
    return ""


def as_kind(text: str) -> str:
    segments = (
        re.sub(r"[^a-z0-9_-]+", "_", part).strip("_")
        for part in re.split(r"[./:]", text[:256].lower())
    )
    return ".".join(filter(None, segments))[:MAX_KIND].rstrip(".") or DEFAULT_KIND


def _as_line(text: str, longest: int, hook: Hook) -> str:
    """Redact before cutting, since half of an email address would not be recognised as one."""
    return one_line(redacted(one_line(text, LONGEST_TEXT), hook.secrets), longest)


def _as_link(text: str, hook: Hook) -> str | None:
    if len(text) <= MAX_LINK and text.isascii() and is_safe_link(text, hook.secrets):
        with suppress(ValueError):
            return read_link(text)
    return None


def _as_dedupe(text: str, proofs: list[str]) -> str | None:
    """The sender's id for a webhook, or a digest of it where the id cannot be stored.

    Some senders use the signature as the id too, and a digest marks a repeat just as well.
    """
    if not text:
        return None
    fits = len(text) <= MAX_DEDUPE and text.isprintable()
    if fits and not any(proof in text for proof in proofs):
        return text
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _kept_headers(
    hook: Hook, sent: Mapping[str, str], address: str, verified: list[Proof]
) -> dict[str, str]:
    """The headers to store, within MAX_KEPT_HEADERS. A proof is stored only as a placeholder.

    Proofs come first, and then the shortest headers, so that a long one crowds out no other.
    """
    scheme, of_proofs = scheme_of(hook), proof_headers(hook)
    candidates = {
        proof.header: proof.placeholder(sent[proof.header])
        for proof in (*verified, *scheme.unchecked)
        if proof.header in sent
    }
    private_texts = [text for text in (*hook.secrets, *proofs_in(hook, sent), address) if text]
    for name, value in sorted(sent.items(), key=lambda header: len(header[1])):
        has_private_name = name in of_proofs or is_private(name)
        if not (has_private_name or any(text in value for text in private_texts)):
            candidates[name] = value
    kept, room = {}, MAX_KEPT_HEADERS
    for name, value in candidates.items():
        size = len(name) + len(value)
        if name.isascii() and value.isascii() and size <= room:
            kept[name], room = value, room - size
    return kept


# Sending it on


async def signed(
    hook: Hook, headers: Mapping[str, str], body: Body, now: int, *, reveal: bool
) -> dict[str, str]:
    """`headers`, with each proof that they had made afresh, or else the scheme's usual one.

    A header that is the secret itself is left out, unless `reveal`.
    """
    scheme = scheme_of(hook)
    every_proof = (*scheme.proofs, *scheme.unchecked)
    suitable = [proof for proof in every_proof if proof.suits(headers, hook.secret)]
    result = dict(headers)
    for proof in every_proof:
        result.pop(proof.header, None)
    originally_sent = [proof for proof in suitable if proof.header in headers]
    for proof in originally_sent or suitable[:1]:
        if reveal or not proof.reveals_secret:
            result |= await proof.fresh(headers, body, hook.secret, now)
    return result


def proof_headers(hook: Hook) -> set[str]:
    scheme = scheme_of(hook)
    return {proof.header for proof in (*scheme.proofs, *scheme.unchecked)}


def proofs_in(hook: Hook, headers: Mapping[str, str]) -> list[str]:
    """The signatures and tokens among some headers, without their labels."""
    values = (headers.get(name, "") for name in sorted(proof_headers(hook)))
    return [part for value in values for part in re.findall(r"[A-Za-z0-9+/]{16,}=*", value)]
