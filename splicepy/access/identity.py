"""Who a session is. This is part of its settings, so it rolls back as they do."""

from __future__ import annotations

import re

from msgspec import Struct

from splicepy.catalog.roles import FIRST_USER
from splicepy.errors import Error, SqlState

IDENTITY_SETTINGS = ("role", "session_authorization")
_CREDENTIALS = r"(?i)://|\boptions\s*+\("
_ABOUT_OUTSIDE_DATA = (
    r"(?i)\b(?:foreign\s++table\b|(?:create|alter)\s++dataset\b|publish\b|options\s*+\("
    r"|(?:from|to|bad_file)\s*+'\w++://)"
)
_ABOUT_ROLES = r"(?i)(?:create|alter)\s*+(?:(?:role|user|group)\b|/\*|--)"


class Identity(Struct, frozen=True):
    """Each field is a role's id."""

    connected: int
    session: int  # SET SESSION AUTHORIZATION
    role: int | None = None  # SET ROLE
    definer: int | None = None  # The owner of the code that is running with its owner's rights.
    restricted: bool = False  # That code must leave nothing in the session; see `Gate.as_owner`.
    first_role: int | None = None  # What RESET ROLE goes back to.

    @property
    def user(self) -> int:
        """The current user, whose privileges count."""
        return self.definer or self.role or self.session


FIRST_IDENTITY = Identity(FIRST_USER, FIRST_USER)


def may_hold_password(text: str) -> bool:
    """Whether a text must not be shown or kept. It need not parse, so this errs towards yes."""
    lower = text.lower()
    return ("password" in lower or "options" in lower or "://" in text) and bool(
        _password_start(text)
    )


def without_password(text: str) -> str:
    """The text, cut off where a password might begin."""
    return f"{text[: _password_start(text)]} ..." if may_hold_password(text) else text


def conceal_password(error: Error, text: str) -> None:
    """Keep an error from quoting a password, and clients from echoing the line that has it."""
    if error.context:
        error.context = without_password(error.context)
    if not may_hold_password(text):
        return
    is_after = (error.position or len(text)) > _password_start(text)
    if error.sqlstate == SqlState.SYNTAX_ERROR and is_after and " at or near " in error.message:
        error.message = error.message.partition(" at or near ")[0]
        error.args = (error.message,)
    error.position = None


def _password_start(text: str) -> int:
    starts = []
    if (found := re.search("(?i)password", text)) and re.search(_ABOUT_ROLES, text):
        starts.append(found.end())
    if (found := re.search(_CREDENTIALS, text)) and re.search(_ABOUT_OUTSIDE_DATA, text):
        starts.append(found.end())
    return min(starts, default=0)
