"""HTTP connection pools that choose a proxy and verify certificates as Go, and therefore kubectl, does."""

import base64
import ipaddress
import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import urllib3
from urllib3.util import Url, parse_url

from extender.model.errors import BadInputError

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def verifying_context(ca_file: Path | None = None, ca_pem: str | None = None) -> ssl.SSLContext:
    """A TLS context that trusts the given CAs, or else the system's. Raises OSError for a bad CA."""
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_pem)
    # Python 3.13 and later require X.509 extensions that the CAs of older clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go also accepts an intermediate certificate as a trust anchor.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def kubeconfig_tls_context(authority: bytes, setting: str) -> ssl.SSLContext:
    """A TLS context that trusts the PEM in `authority`, or the system's CAs if that is empty.

    `setting` names the kubeconfig field, for the error message.
    """
    try:
        context = verifying_context(ca_pem=authority.decode("ascii", "ignore") if authority else None)
    except (ssl.SSLError, ValueError):
        raise BadInputError(f"{setting} holds no PEM certificate") from None
    context.hostname_checks_common_name = False
    return context


def pool_for(url: str, tls: ssl.SSLContext, proxy_url: str = "", **options: Any) -> urllib3.PoolManager:
    """A pool that uses `proxy_url`, or else the environment's proxy. `options` are passed to urllib3."""
    proxy = proxy_for(url, proxy_url)
    if proxy is None:
        return urllib3.PoolManager(ssl_context=tls, **options)
    address = f"{proxy.host}:{proxy.port or _DEFAULT_PORTS[str(proxy.scheme)]}"
    if proxy.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        user, _, password = (proxy.auth or "").partition(":")
        # Under either scheme, Go leaves it to the proxy to look the server's name up.
        return SOCKSProxyManager(
            f"socks5h://{address}", unquote(user), unquote(password), ssl_context=tls, **options
        )
    headers = {"Proxy-Authorization": basic_auth(proxy.auth)} if proxy.auth else {}
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{address}",
        proxy_headers=headers,
        proxy_ssl_context=tls if proxy.scheme == "https" else None,
        ssl_context=tls,
        **options,
    )


def basic_auth(quoted: str) -> str:
    """The Authorization header for `user:password`, given percent-encoded as in a URL."""
    user, _, password = quoted.partition(":")
    return f"Basic {base64.b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"


def root_cause(error: BaseException) -> str:
    """The message of the innermost exception in the chain."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)


def proxy_for(url: str, proxy_url: str) -> Url | None:
    return _parse_proxy(proxy_url, "proxy-url") if proxy_url else proxy_from_environment(url)


def proxy_from_environment(url: str) -> Url | None:
    """The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY select. Loopback is never proxied."""
    server = parse_url(url)
    variable = f"{server.scheme}_proxy".upper()
    proxy = _getenv(variable)
    host, port = (server.host or "").strip("[]"), server.port or _DEFAULT_PORTS.get(str(server.scheme))
    exemptions = ["127.0.0.0/8", "::1", *_getenv("NO_PROXY").lower().split(",")]
    if not proxy or host == "localhost" or any(_exempts(entry.strip(), host, port) for entry in exemptions):
        return None
    return _parse_proxy(proxy if "://" in proxy else f"http://{proxy}", variable)


def _getenv(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse_proxy(text: str, setting: str) -> Url:
    with suppress(ValueError):
        proxy = parse_url(text)
        if proxy.scheme in _DEFAULT_PORTS and proxy.host:
            return proxy
    # The value is not repeated, because it may hold a password.
    raise BadInputError(f"{setting} is not a URL that starts with http://, https:// or socks5://")


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY matches the host.

    An entry is `*`, a network, an address or a domain. An address or a domain may have a port.
    """
    if entry == "*":
        return True
    name, colon, only_port = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):
        name, only_port = entry, ""
    if not name or only_port not in ("", str(port)):
        return False
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        if name.startswith((".", "*.")):
            return host.endswith(name.removeprefix("*"))
        return host == name or host.endswith(f".{name}")
    try:
        return address in ipaddress.ip_network(name.strip("[]"), strict=False)
    except ValueError:
        return False
