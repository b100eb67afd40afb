"""The one HTTP client for addresses that agents and managers choose."""

import ipaddress
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpcore
import httpx
from django.conf import settings

from scheduling.backoff import Undelivered
from supervaize.protocol import limits

TIMEOUT_SECONDS = 30.0
_CONNECT_SECONDS = 10.0
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_TRANSPORT_FAULTS = (
    OSError,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.TimeoutException,
)


class NotSent(Undelivered):
    """No connection was made, so the other side certainly saw nothing."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    is_whole: bool = True

    @property
    def retry_after(self) -> float:
        return _seconds(self.headers.get("Retry-After", ""))

    def require_success(self) -> None:
        if 200 <= self.status < 300:
            return
        hint = " Redirects are not followed." if 300 <= self.status < 400 else ""
        raise Undelivered(
            f"The receiver answered HTTP {self.status}.{hint}",
            permanent=self.status == 410,
            retry_after=self.retry_after,
        )


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str],
    body: bytes = b"",
    timeout: float = TIMEOUT_SECONDS,
    on_connected: Callable[[], None] = lambda: None,
    drop_over: int | None = None,
) -> Reply:
    """Send one request, within `timeout` seconds in all.

    `on_connected` is called just before its first byte. Errors never quote the URL's path or query.
    With `drop_over`, a body that has more bytes or breaks off is dropped, and the status kept.
    """
    try:
        request = httpx.Request(method, url, headers=headers, content=body)
    except (httpx.InvalidURL, ValueError):
        raise NotSent("The address is not a valid URL.", permanent=True) from None
    address = request.url
    if address.scheme not in ("http", "https"):
        raise NotSent("Only http and https addresses are called.", permanent=True)
    if address.userinfo:
        request = next(httpx.BasicAuth(address.username, address.password).auth_flow(request))
    request.headers.setdefault("User-Agent", "Supervaize")
    request.headers["Accept-Encoding"] = "identity"
    target = httpcore.URL(
        scheme=address.raw_scheme, host=address.raw_host, port=address.port, target=address.raw_path
    )
    network = _GuardedNetwork(time.monotonic() + timeout)

    def trace(event: str, _: object) -> None:
        if event.endswith("send_request_headers.started"):
            on_connected()

    try:
        with (
            httpcore.ConnectionPool(ssl_context=tls_context(), network_backend=network) as pool,
            pool.stream(
                method,
                target,
                headers=request.headers.raw,
                content=body,
                extensions={"trace": trace},
            ) as response,
        ):
            head = response.status, httpx.Headers(response.headers)
            try:
                return Reply(*head, _read(response, drop_over or limits.ITEM_BYTES))
            except (Undelivered, *_TRANSPORT_FAULTS):
                if drop_over is None:
                    raise
                return Reply(*head, b"", is_whole=False)
    except _TRANSPORT_FAULTS as error:
        kind = NotSent if isinstance(error, httpcore.ConnectError) else Undelivered
        raise kind(f"{address.host} did not answer: {type(error).__name__} {error}") from None


def is_known_to_be_forbidden(url: str) -> bool:
    """Whether nothing would be sent to this address, as far as one can tell with no look-up."""
    host = httpx.URL(url).host
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return False
    return not is_allowed(host, address)


def is_allowed(host: str, address: _Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    if address.is_global and not (address.is_multicast or address.is_reserved or site_local):
        return True
    return any(_covers(entry, host, address) for entry in settings.SUPERVAIZE_OUTBOUND_ALLOW)


def resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def _covers(entry: str, host: str, address: _Address) -> bool:
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry.lower().rstrip(".") == host.lower().rstrip(".")


class _GuardedNetwork(httpcore.SyncBackend):
    """Connects to the very address that it checked, so a second DNS answer cannot slip past."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        try:
            found = resolve(host, port)
        except (OSError, UnicodeError) as error:
            raise NotSent(f"{host} cannot be resolved: {error}") from None
        allowed = [address for address in found if is_allowed(host, ipaddress.ip_address(address))]
        if not allowed:
            raise NotSent(
                f"{host} is a private, loopback or link-local address. "
                "The operator can list it in SUPERVAIZE_OUTBOUND_ALLOW.",
                permanent=True,
            )
        for address in allowed:
            try:
                timeout = min(_CONNECT_SECONDS, _left(self._deadline))
                return _TimedStream(super().connect_tcp(address, port, timeout), self._deadline)
            except _TRANSPORT_FAULTS as error:
                failure = error
        raise NotSent(f"{host} cannot be reached: {failure}")


class _TimedStream(httpcore.NetworkStream):
    """Shares one deadline among all reads, so a receiver cannot hold a worker by dripping bytes."""

    def __init__(self, stream: httpcore.NetworkStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _left(self._deadline))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, _left(self._deadline))

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        secured = self._stream.start_tls(ssl_context, server_hostname, _left(self._deadline))
        return _TimedStream(secured, self._deadline)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise httpcore.ReadTimeout("timed out")
    return left


def _read(response: httpcore.Response, most: int) -> bytes:
    body = bytearray()
    for chunk in response.iter_stream():
        body += chunk
        if len(body) > most:
            raise Undelivered("The answer is larger than 1 MiB.", permanent=True)
    return bytes(body)


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the public authorities, and the operator's own."""
    context = httpx.create_ssl_context()
    if settings.SUPERVAIZE_CA_FILE:
        context.load_verify_locations(settings.SUPERVAIZE_CA_FILE)
    return context
