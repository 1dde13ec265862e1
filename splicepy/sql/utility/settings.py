"""Build what follows SET, in a session, a routine or a role."""

from __future__ import annotations

import lark

from splicepy.errors import unsupported
from splicepy.sql.cursor import is_label
from splicepy.sql.identifiers import KEYWORDS
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.commands import Reset, Set, SetTransaction, TransactionModes
from splicepy.sql.utility.builder import Builder
from splicepy.sql.utility.grammar import Phrase

SETTING_PHRASES = {
    "ZONE_NAME": Phrase(
        lambda token: is_label(token) and token.key not in KEYWORDS, StatementReader.label
    )
}
_PHRASE_VARIABLES = {
    "all": None,
    "time": "timezone",
    "transaction": "transaction_isolation",
    "session": "session_authorization",
}


@lark.v_args(inline=True)
class Settings(Builder):
    def modes(self, *modes: str) -> TransactionModes:
        isolation = read_only = None
        for mode in modes:
            if mode.startswith("isolation"):
                isolation = mode.removeprefix("isolation level ")
            elif mode.startswith("read"):
                read_only = mode == "read only"
        return TransactionModes(isolation, read_only)

    def set_transaction(self, modes: TransactionModes) -> SetTransaction:
        return SetTransaction(modes)

    def set_characteristics(self, modes: TransactionModes) -> SetTransaction:
        return SetTransaction(modes, session_default=True)

    def set(self, name: str, *values: str) -> Set:
        return Set(name, tuple(map(str, values)))

    def set_time_zone(self, *values: str) -> Set:
        return Set("timezone", values)

    def set_schema(self, value: str) -> Set:
        return Set("search_path", (value,))

    def set_names(self, *values: str) -> Set:
        return Set("client_encoding", values)

    def set_role(self, name: str) -> Set:
        return Set("role", (name,))

    def set_authorization(self, *values: str) -> Set:
        return Set("session_authorization", values)

    def set_from_current(self, name: str) -> object:
        raise unsupported(f"SET {name} FROM CURRENT")

    def refuse_setting(self, *parts: object) -> None:
        self.refuse(*parts, prefix="SET ")

    def reset(self, name: str | None) -> Reset:
        return Reset(name)

    def phrase_variable(self, first: str, *_: str) -> str | None:
        return _PHRASE_VARIABLES[first]

    def dotted(self, *parts: str) -> str:
        return ".".join(parts).lower()  # Settings ignore case even when quoted.
