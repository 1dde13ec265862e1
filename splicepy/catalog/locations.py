"""The URLs of outside data, and keeping the credentials in them and their options out of sight."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from urllib.parse import parse_qsl, quote, unquote

CONCEALED = "***"
_DIALECTS = ("postgres", "postgresql", "mysql", "mariadb", "sqlite", "mssql", "oracle")
_WITH_LOGIN = re.compile(r"[^/]*://([^/]*:.*@|[^/]*@)", re.S)  # A password may hold any character.
# Any other option is taken for a credential.
_PUBLIC_OPTIONS = frozenset(
    """
    anon blank_rows compression date_order decimal_comma delimiter encoding format header null
    quote region schema skip_lines table trim
    """.split()  # noqa: SIM905
)
_SHORTEST_IN_WORDS = 4  # A shorter secret is concealed only where it stands alone.


def names_database(url: str, options: Container[str]) -> bool:
    """Any other URL is a file system's."""
    dialect = url.partition("://")[0].partition("+")[0]
    return "://" in url and (dialect in _DIALECTS or "table" in options)


def _parts(url: str) -> tuple[str, str, str]:
    """What may be shown of it, its login, and its query."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url, "", ""
    login = found[1] if (found := _WITH_LOGIN.match(url)) else ""
    place, _, query = rest.removeprefix(login).partition("?")
    return scheme + separator + place, login.removesuffix("@"), query


def shown_url(url: str) -> str:
    return _parts(url)[0]


def has_unclear_login(url: str) -> bool:
    """Then a part of its password could be taken for the host."""
    return bool(re.search("[@/?]", _parts(url)[1]))


def shown_options(options: Mapping[str, str]) -> list[str]:
    return [f"{k}={v if k in _PUBLIC_OPTIONS else CONCEALED}" for k, v in options.items()]


def concealed(message: str, url: str, options: Mapping[str, str]) -> str:
    """Another program's message, without any credential that it quotes."""
    _, login, query = _parts(url)
    secrets = {
        login,
        query,
        *login.split(":", 1),
        *re.split("[:@/?#]", login),
        *(value for _, value in parse_qsl(query)),
    }
    secrets.update(value for name, value in options.items() if name not in _PUBLIC_OPTIONS)
    spellings = {form for each in secrets for form in (each, unquote(each), quote(each, safe=""))}
    for secret in sorted(filter(None, spellings), key=len, reverse=True):
        edge = r"(?<!\w){}(?!\w)" if len(secret) < _SHORTEST_IN_WORDS else "{}"
        message = re.sub(edge.format(re.escape(secret)), CONCEALED, message)
    return message
