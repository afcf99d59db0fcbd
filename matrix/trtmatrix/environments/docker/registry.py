"""Asks a registry for tags, and for the variables that an image sets. No layer is fetched and no daemon is needed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from docker.auth import load_config, resolve_repository_name
from docker.errors import DockerException
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from trtmatrix.environments.docker import errors
from trtmatrix.environments.docker.pull import NGC, ngc_login
from trtmatrix.errors import HostError, InputError

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SECONDS = 30
_ADVICE = "Check the registry's name, and that this host reaches it."


class Repository:
    """One repository, such as ``nvcr.io/nvidia/tensorrt``."""

    def __init__(self, name: str, page_size: int = 100) -> None:
        self.name = name
        self._page_size = page_size
        try:
            self._host, self._path = resolve_repository_name(name)
            scheme = "http" if urlsplit(f"//{self._host}").hostname in _LOOPBACK else "https"
        except (DockerException, ValueError):
            raise InputError(f"'{name}' is not the name of a repository, such as nvcr.io/nvidia/tensorrt") from None
        host = "registry-1.docker.io" if self._host == "docker.io" else self._host
        self._root = f"{scheme}://{host}/v2/{self._path}/"
        self._session = requests.Session()
        self._session.headers["Accept"] = ", ".join(_MANIFESTS)
        retry = Retry(total=3, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
        self._session.mount(f"{scheme}://", HTTPAdapter(max_retries=retry))

    def tags(self) -> list[str]:
        found: list[str] = []
        query = f"n={self._page_size}"
        with self._asking("list the tags of"):
            while query:
                answer = self._get(f"tags/list?{query}")
                page = [tag for tag in answer.json()["tags"] or () if tag not in found]
                found += page
                # Only the query of the link is followed, so that the token stays with this registry.
                query = urlsplit(answer.links.get("next", {}).get("url", "")).query if page else ""
        return found

    def variables(self, tag: str) -> dict[str, str]:
        with self._asking(f"read {tag} of"):
            manifest = self._get(f"manifests/{tag}").json()
            if "manifests" in manifest:  # One for each processor, all of the same release.
                chosen = min(manifest["manifests"], key=_platform_rank)
                manifest = self._get(f"manifests/{chosen['digest']}").json()
            config = self._get(f"blobs/{manifest['config']['digest']}").json()["config"]
            return {name: value for name, _, value in (each.partition("=") for each in config.get("Env") or ())}

    @contextmanager
    def _asking(self, action: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HostError(f"cannot {action} {self.name}: the answer is not a registry's", advice=_ADVICE) from None
        except requests.HTTPError as error:
            output = f"{error.response.status_code} {error.response.reason}: {error.response.text[:300]}"
            raise errors.diagnose(f"{action} {self.name}", output, _ADVICE) from None
        except (requests.RequestException, DockerException) as error:
            log = errors.without_key(str(error))
            raise HostError(f"cannot {action} {self.name}: no answer", advice=_ADVICE, log=log) from None

    def _get(self, path: str) -> requests.Response:
        answer = self._session.get(self._root + path, timeout=_SECONDS)
        if answer.status_code == requests.codes.unauthorized:  # Also when the token has expired.
            self._log_in(answer.headers.get("WWW-Authenticate", ""))
            answer = self._session.get(self._root + path, timeout=_SECONDS)
        answer.raise_for_status()
        return answer

    def _log_in(self, challenge: str) -> None:
        if not challenge.lower().startswith("bearer"):
            self._session.auth = login_for(self.name, self._root)
            return
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = urljoin(self._root, fields["realm"])
        wanted = {"service": fields.get("service"), "scope": f"repository:{self._path}:pull"}
        answer = requests.get(realm, params=wanted, auth=login_for(self.name, realm), timeout=_SECONDS)
        answer.raise_for_status()
        granted = answer.json()
        self._session.headers["Authorization"] = f"Bearer {granted.get('token') or granted['access_token']}"


def login_for(repository: str, address: str) -> tuple[str, str] | None:
    """Return the repository's user and password, if there are any and they may be sent to `address`."""
    receiver = urlsplit(address)
    host = resolve_repository_name(repository)[0]
    private = receiver.scheme == "https" or receiver.hostname in _LOOPBACK
    if not private or (host == NGC and receiver.hostname != NGC):
        return None
    login = ngc_login(repository) or load_config().resolve_authconfig(host) or {}
    login = {key.lower(): value for key, value in login.items()}  # Credential helpers capitalise them.
    return (login["username"], login["password"]) if login.get("password") else None


def _platform_rank(manifest: dict[str, Any]) -> tuple[bool, bool]:
    platform = manifest.get("platform") or {}
    return platform.get("os") != "linux", platform.get("architecture") != "amd64"
