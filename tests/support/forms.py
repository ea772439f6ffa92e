"""Uses the page as a browser would, without one."""

import html
import re
from urllib.parse import urlencode


def submit(api, path, headers, /, **fields):
    return api.call("POST", path, urlencode(fields).encode(), by=None, headers=headers)


def cookie_of(response):
    return {"cookie": f"other={{a b}}; {response.headers['set-cookie'].split(';')[0]}"}


def sign_in(api, by="admin"):
    response = submit(api, "/signin", {"origin": api.url}, token=f" {api.token(by)}\n")
    assert (response.status_code, response.headers["location"]) == (303, "/")
    return cookie_of(response)


def notice(api, submitted, headers):
    screen = api.call("GET", submitted.headers["location"], by=None, headers=headers)
    found = re.search(r'id="notice" role="status">(.*?)</p>', screen.text)
    return found and html.unescape(found[1])


def secret_in(response):
    return re.search(r'id="secret">(.*?)<', response.text)[1]
