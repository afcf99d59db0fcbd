"""The scheduler's address, and its TLS settings. Anyone who can connect to it can run any code on the GPU hosts."""

from __future__ import annotations

import importlib.util
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from trtmatrix.errors import HostError, InputError

if TYPE_CHECKING:
    from distributed import Security

DEFAULT_PORT = 8786
#: In the folder given as --tls: the certificate authority of the cluster, and this host's certificate and key.
TLS_FILES = ("ca.pem", "cert.pem", "key.pem")


@dataclass(frozen=True)
class Endpoint:
    """Made by `checked_endpoint`, so it is either on loopback or has mutual TLS."""

    host: str
    port: int
    tls: Path | None

    @property
    def protocol(self) -> str:
        return "tls" if self.tls else "tcp"

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def address(self) -> str:
        return f"{self.protocol}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def unreachable(self, error: BaseException) -> HostError:
        while error.__cause__:
            error = error.__cause__
        advice = "Check that `trtmatrix cluster scheduler` runs there, and that both sides' --tls use the same CA."
        return HostError(f"Cannot reach the scheduler at {self.address}: {str(error) or 'no answer'}", advice=advice)

    def security(self) -> Security:
        from distributed import Security

        if self.tls is None:
            return Security(require_encryption=False)
        authority, certificate, key = (str(self.tls / name) for name in TLS_FILES)
        files = {"cert": certificate, "key": key}
        roles = {f"tls_{role}_{kind}": files[kind] for role in ("client", "scheduler", "worker") for kind in files}
        return Security(require_encryption=True, tls_ca_file=authority, **roles)


def checked_endpoint(address: str, tls: Path | None) -> Endpoint:
    """Read ``HOST``, ``HOST:PORT`` or ``tls://HOST:PORT``. Nothing is looked up or connected to."""
    if importlib.util.find_spec("distributed") is None:
        raise InputError('A cluster needs Dask. Install trtmatrix with its extra: pip install ".[dask]"')
    scheme, host, port = _split(address)
    if _is_wildcard(host):
        raise InputError(f"'{address}' means every interface. Give the one address that the other hosts reach.")
    if tls is None and (scheme == "tls" or not _is_loopback(host)):
        raise InputError(
            f"'{address}' needs --tls DIR, a folder with {', '.join(TLS_FILES)}. Whoever reaches a scheduler can run "
            "code on its workers, so only loopback may go without."
        )
    if tls is not None:
        if scheme == "tcp":
            raise InputError(f"'{address}' is unencrypted, yet --tls is given. Write tls:// or leave the prefix out.")
        _check_certificates(tls)
    return Endpoint("127.0.0.1" if host == "localhost" else host, port, tls and tls.resolve())


def _split(address: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        if parts.scheme in ("", "tcp", "tls") and parts.hostname and not extras:
            return parts.scheme, parts.hostname, DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        pass
    raise InputError(f"'{address}' is not an address. Write it like 127.0.0.1:{DEFAULT_PORT} or tls://HOST:PORT.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:  # Any other name may resolve to anything.
        return host == "localhost"


def _is_wildcard(host: str) -> bool:
    return not host.strip("0.:")


def _check_certificates(folder: Path) -> None:
    """Load them now, since Dask would report a bad file as a failure to connect."""
    authority, certificate, key = paths = [folder / name for name in TLS_FILES]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"--tls {folder} lacks {', '.join(missing)}.")
    try:
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"--tls {folder}: the files must be PEM, and key.pem the key of cert.pem, with no passphrase ({error})."
        ) from None
