"""The destination guard, as a pure function: nothing is sent to any of these."""

import pytest

from relay.deliveries.guard import check_destination


@pytest.mark.parametrize(
    ("given", "url", "target"),
    [
        ("https://example.com", "https://example.com", "/"),
        (" HTTPS://Example.COM:8443/A?b=C#d\n", "https://example.com:8443/A?b=C", "/A?b=C"),
        ("https://a.example./x?", "https://a.example./x", "/x"),
        (
            "https://1a.example/é{}?q='x'",
            "https://1a.example/%C3%A9%7B%7D?q=%27x%27",
            "/%C3%A9%7B%7D?q=%27x%27",
        ),
        ("https://notlocal.example/a%2Fb@c", "https://notlocal.example/a%2Fb@c", "/a%2Fb@c"),
    ],
)
def test_a_public_url_is_put_in_a_form_that_fetch_leaves_alone(given, url, target):
    assert check_destination(given, allow_private=False) == (url, target)
    assert check_destination(url, allow_private=False) == (url, target)


PRIVATE = """127.0.0.1 127.1 127.0.0.1. 2130706433 0x7f.0.0.1 0x7f000001 0177.0.0.1 192.0.2.1
a.0x a.1 [::1] [::ffff:7f00:1] localhost LOCALHOST. intranet
a.localhost a.local a.local. a.b.INTERNAL"""


@pytest.mark.parametrize(
    "url", ["http://example.com", *(f"https://{host}/" for host in PRIVATE.split())]
)
def test_a_private_destination_needs_the_setting(url):
    with pytest.raises(ValueError, match="must"):
        check_destination(url, allow_private=False)
    assert check_destination(url, allow_private=True).url == url.lower()


@pytest.mark.parametrize(
    "url",
    [
        *(
            "example.com",
            "//example.com",
            "https:example.com",
            "https:///example.com",
            "ftp://example.com",
        ),
        *("https://user@example.com", "https://a:b@example.com", "https://example.com\\@a.local"),
        *(
            "https://exa mple.com",
            "https://example.com/a\nb",
            "https://a.%6cocal",
            "https://a..com",
        ),
        *(
            "https://①②⑦.0.0.1",
            "https://a。local",
            "https://example.com:0",
            "https://example.com:65536",
        ),
        *(
            "https://example.com/a/../b",
            "https://example.com/%2E/b",
            "https://example.com/" + "é" * 90,
        ),
    ],
)
def test_these_are_refused_whatever_the_setting(url):
    with pytest.raises(ValueError, match="must"):
        check_destination(url, allow_private=True)
