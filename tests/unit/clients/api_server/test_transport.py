"""Go's rules for HTTPS_PROXY and NO_PROXY. Nothing here connects."""

import pytest

from extender.clients.transport import proxy_from_environment

PROXY = "http://proxy.example:3128"
CASES = [
    ("https://api.example", "", True),
    ("http://api.example", "", False),
    ("https://localhost:6443", "", False),
    ("https://127.0.0.9", "", False),
    ("https://[::1]:6443", "", False),
    ("https://api.example", "*", False),
    ("https://api.example", "other, API.example ,", False),
    ("https://api.example", "example", False),
    ("https://api.example", "ample", True),
    ("https://api.example", ".example", False),
    ("https://api.example", "*.example", False),
    ("https://api.example", ".api.example", True),
    ("https://api.example", "api.example:443", False),
    ("https://api.example:6443", "api.example:443", True),
    ("https://192.0.2.1", "192.0.2.1", False),
    ("https://192.0.2.1", "192.0.2.7/24", False),
    ("https://192.0.2.1", "192.0.2.128/25,2.1,.1", True),
    ("https://192.0.2.1", "192.0.2.1:80", True),
    ("https://[2001:db8::1]", "2001:db8::1", False),
    ("https://[2001:db8::1]", "2001:db8::/32", False),
    ("https://[2001:db8::1]", "[2001:db8::1]:443", False),
    ("https://[2001:db8::1]", "[2001:db8::1]:80,192.0.2.0/24", True),
]


@pytest.mark.parametrize(("url", "no_proxy", "proxied"), CASES)
def test_which_servers_are_proxied(monkeypatch, url, no_proxy, proxied):
    variables = {"HTTPS_PROXY": PROXY, "https_proxy": "unused", "NO_PROXY": "", "no_proxy": no_proxy}
    for name, value in (variables | {"HTTP_PROXY": "", "http_proxy": ""}).items():
        monkeypatch.setenv(name, value)
    proxy = proxy_from_environment(url)
    assert (proxy and proxy.url) == (PROXY if proxied else None)
