"""Every path of the page."""

from relay.http.handler import Route
from relay.http.oauth import AUTHORIZE_PATH
from relay.http.page import (
    consenting,
    forms,
    managing,
    monitoring,
    notifying,
    reading,
    signing_in,
    timeline,
)
from relay.http.page.context import View
from relay.http.page.handler import Page
from relay.http.page.submitting import Form, Submission

_SUBSCRIPTION = "/apps/{id}/subscriptions/{sid}"

_SCREENS: dict[str, View] = {
    "/": timeline.timeline,
    "/overview": timeline.overview,
    "/events/{id}": reading.event,
    "/events/{id}/data": reading.event_data,
    "/sources": reading.sources,
    "/sources/{id}": reading.source,
    "/status": reading.relay_status,
    "/apps": managing.apps,
    "/apps/{id}": managing.app,
    _SUBSCRIPTION: managing.subscription,
    "/deliveries": managing.deliveries,
    "/people": managing.people,
    "/people/{id}": managing.person,
    "/notifications": notifying.listing,
    "/notifications/{id}": notifying.one,
    "/monitors": monitoring.listing,
    "/monitors/{id}": monitoring.one,
    "/signin": signing_in.form,
    "/signin/access": signing_in.by_access,
}
_FORMS: dict[str, Form] = {
    "/post": forms.POST_EVENT,
    "/apps": forms.REGISTER_APP,
    "/apps/{id}/scope": forms.SCOPE_APP,
    "/apps/{id}/subscriptions": forms.SUBSCRIBE,
    _SUBSCRIPTION: forms.EDIT,
    f"{_SUBSCRIPTION}/headers": forms.REPLACE_HEADERS,
    f"{_SUBSCRIPTION}/test": forms.TEST,
    f"{_SUBSCRIPTION}/replay": forms.REPLAY,
    "/apps/{id}/deliveries/retry": forms.RETRY_ALL,
    "/deliveries/{id}/retry": forms.RETRY,
    "/people": forms.REGISTER_PERSON,
    "/people/{id}/scope": forms.SCOPE_PERSON,
    "/notifications": notifying.ADD,
    "/notifications/{id}": notifying.EDIT,
    "/notifications/{id}/test": notifying.TEST,
    "/monitors": monitoring.ADD,
    "/monitors/{id}": monitoring.DEFINE,
    "/monitors/{id}/pause": monitoring.PAUSE,
}
# A GET of each of these asks first.
_CONFIRMED: dict[str, Form] = {
    "/events/{id}/delete": forms.DELETE_EVENT,
    "/apps/{id}/rotate": forms.ROTATE_APP,
    "/apps/{id}/revoke": forms.REVOKE_APP,
    "/apps/{id}/deliveries/clear": forms.CLEAR,
    f"{_SUBSCRIPTION}/remove": forms.UNSUBSCRIBE,
    "/people/{id}/rotate": forms.ROTATE_PERSON,
    "/people/{id}/revoke": forms.REVOKE_PERSON,
    "/notifications/{id}/remove": notifying.REMOVE,
    "/monitors/{id}/rotate": monitoring.ROTATE,
    "/monitors/{id}/remove": monitoring.REMOVE,
}

ROUTES = (
    *(Route("GET", path, Page(view)) for path, view in _SCREENS.items()),
    *(Route("GET", path, Page(form.screen)) for path, form in _CONFIRMED.items() if form.screen),
    *(Route("POST", path, Submission(form)) for path, form in (_FORMS | _CONFIRMED).items()),
    *(Route(method, AUTHORIZE_PATH, Page(consenting.authorize)) for method in ("GET", "POST")),
    Route("POST", "/signin", Page(signing_in.by_token)),
    Route("POST", "/signout", Page(signing_in.sign_out, rate_limited=False)),
)
