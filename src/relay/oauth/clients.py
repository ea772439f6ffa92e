"""Who a client says that it is. relay stores no client.

One that registers (RFC 7591) gets an id that carries its signed name and redirect URIs. Any other
has for its id the URL of a metadata document, which holds the same.
"""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from relay.auth import keys
from relay.base import jsontext
from relay.base.errors import Invalid, OAuthError, OAuthRefusal
from relay.base.fetching import Fetch, NotFetched
from relay.base.jsontext import Json
from relay.base.settings import Settings
from relay.deliveries.guard import check_destination
from relay.oauth.redirects import RedirectUri, read_redirect_uri

MAX_METADATA = 16 * 1024  # bytes, of a registration or a metadata document
MAX_CLIENT_ID = 2000  # characters. It must fit in a URL, beside the rest of a request.
MAX_REDIRECT_URIS = 20
MAX_NAME = 80  # characters that are shown
GRANT_TYPES = ["authorization_code", "refresh_token"]

_REGISTERED = "rlyc_"


class OAuthClient(NamedTuple):
    name: str
    redirect_uris: list[str]  # each in its registered form
    document_host: str | None = None

    def allows(self, redirect: RedirectUri) -> bool:
        return redirect.registered_form in self.redirect_uris


def register(body: bytes, settings: Settings) -> Json:
    """Returns RFC 7591's answer. Whatever it asks for, it becomes a public client.

    The same name and URIs give the same id, so a client is known again when it registers anew.
    """
    metadata = _metadata_in(body, "The registration")
    name, redirects = _name_in(metadata), [*map(read_redirect_uri, _redirect_uris_in(metadata))]
    uris = sorted({each.registered_form for each in redirects})
    client_id = _REGISTERED + keys.sign_claims([name, uris], _REGISTERED, settings)
    if len(client_id) > MAX_CLIENT_ID:
        raise _bad_metadata(f"redirect_uris do not fit in an id of {MAX_CLIENT_ID} characters.")
    return {
        "client_id": client_id,
        "client_name": name,
        "redirect_uris": [each.uri for each in redirects],
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def has_document(client_id: str) -> bool:
    return client_id.startswith(("https://", "http://"))


def registered(client_id: str, settings: Settings) -> OAuthClient:
    claims = keys.verified_claims(client_id.removeprefix(_REGISTERED), _REGISTERED, settings)
    if claims is None:
        raise _bad_client(
            "This relay did not issue that client_id. The client must register again."
        )
    return OAuthClient(*claims)


async def look_up(client_id: str, fetch: Fetch, settings: Settings) -> OAuthClient:
    """It may fetch from an address that a stranger chose, so call it only for an admin."""
    if not has_document(client_id):
        return registered(client_id, settings)
    url = _document_url(client_id, settings)
    try:
        body = await fetch(url, MAX_METADATA)
    except NotFetched as reason:
        raise _bad_client(f"The client's metadata document {reason}.") from None
    metadata = _metadata_in(body, "The client's metadata document")
    if metadata.get("client_id") != client_id:
        raise _bad_client("The client_id in the client's metadata document is not its own URL.")
    if not _can_be_public(metadata):
        raise _bad_client("The client must offer the token_endpoint_auth_method none.")
    uris = []
    for uri in _redirect_uris_in(metadata):
        with suppress(OAuthRefusal):  # The document serves other servers too, by other rules.
            uris.append(read_redirect_uri(uri).registered_form)
    return OAuthClient(_name_in(metadata), uris, urlsplit(url).hostname)


def _document_url(client_id: str, settings: Settings) -> str:
    try:
        checked = check_destination(client_id, allow_private=settings.allow_private_urls)
    except ValueError as reason:
        raise _bad_client(f"A client_id that is a URL {reason}.") from None
    if urlsplit(checked.url).path in ("", "/") or "#" in client_id:
        raise _bad_client("A client_id that is a URL must have a path, and no fragment.")
    return checked.url


def _can_be_public(metadata: Json) -> bool:
    """ChatGPT's document prefers private_key_jwt, and lists none among those that it supports."""
    supported = metadata.get("token_endpoint_auth_methods_supported")
    preferred = metadata.get("token_endpoint_auth_method") or "none"
    return preferred == "none" or (isinstance(supported, list) and "none" in supported)


def _metadata_in(body: bytes, what: str) -> Json:
    try:
        metadata = jsontext.load(body, what)
    except Invalid as failure:
        raise _bad_metadata(failure.message) from None
    if not isinstance(metadata, dict):
        raise _bad_metadata(f"{what} must be a JSON object.")
    return metadata


def _name_in(metadata: Json) -> str:
    """It loses what is invisible, such as the marks that would reverse the text around it."""
    name = metadata.get("client_name") or ""
    if not isinstance(name, str):
        raise _bad_metadata("client_name must be a string.")
    visible = "".join(each if each.isprintable() else " " for each in name[:MAX_NAME])
    return " ".join(visible.split()) or "An unnamed client"


def _redirect_uris_in(metadata: Json) -> list[str]:
    uris = metadata.get("redirect_uris")
    if not (uris and isinstance(uris, list) and all(isinstance(each, str) for each in uris)):
        raise OAuthRefusal(OAuthError.REDIRECT_URI, "redirect_uris must list at least one URI.")
    if len(uris) > MAX_REDIRECT_URIS:
        raise _bad_metadata(f"redirect_uris must list at most {MAX_REDIRECT_URIS}.")
    return uris


def _bad_metadata(message: str) -> OAuthRefusal:
    return OAuthRefusal(OAuthError.CLIENT_METADATA, message)


def _bad_client(message: str) -> OAuthRefusal:
    return OAuthRefusal(OAuthError.CLIENT, message)
