"""Transaction control and settings: the statements that read no data."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from splicepy.access.identity import IDENTITY_SETTINGS
from splicepy.errors import Error, SqlState
from splicepy.session.caching import LIMITS
from splicepy.session.host import RETENTION
from splicepy.session.results import Columns, Result
from splicepy.session.settings import SPELLINGS, TRANSACTION_MODES
from splicepy.session.transaction_block import in_failed_block
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax import commands as syntax
from splicepy.values.types import TEXT

if TYPE_CHECKING:
    from splicepy.session.session import Session

Steering: TypeAlias = (
    syntax.Begin
    | syntax.EndTransaction
    | syntax.Savepoint
    | syntax.SetTransaction
    | syntax.Set
    | syntax.Reset
    | syntax.Show
)
_CHECKED_BY_ROLE = (
    *IDENTITY_SETTINGS,
    *LIMITS,
    RETENTION,
    "fragment_priority",
    "session_replication_role",
)
_ALL_HEADING = Columns(("name", "setting"), (TEXT, TEXT))


def steer(session: Session, node: Steering) -> Result:
    if isinstance(node, syntax.EndTransaction):
        return _end(session, node)
    if isinstance(node, syntax.Savepoint):
        return _savepoint(session, node)
    was_open = session.block is not None and session.block.explicit
    block, host = session.open_block(), session.host
    if block.failed:
        raise in_failed_block()
    match node:
        case syntax.Begin():
            if was_open:
                message = "there is already a transaction in progress"
                host.report("warning", SqlState.ACTIVE_SQL_TRANSACTION.error(message))
            block.explicit = True
            block.set_modes(node.modes)
            return Result(node.tag)
        case syntax.SetTransaction(session_default=False):
            warn_if_alone(session, "SET TRANSACTION")
            block.set_modes(node.modes)
        case syntax.SetTransaction(modes=modes):
            if modes.isolation is not None:
                host.change_setting("default_transaction_isolation", modes.isolation, False)
            if modes.read_only is not None:
                host.change_setting("default_transaction_read_only", str(modes.read_only), False)
        case syntax.Set():
            _set(session, node)
        case syntax.Reset(name=None):
            session.streams.settle()
            host.reset_settings()
            return Result("RESET")
        case syntax.Reset(name=str(name)):
            _set(session, syntax.Set(name, ()))
            return Result("RESET")
        case syntax.Show():
            host.refresh_catalog()
            if node.name is None:
                return Result("SHOW", -1, _ALL_HEADING, sorted(host.all_settings().items()))
            return Result("SHOW", -1, heading_of_show(node), [(host.setting(node.name, False),)])
    return Result("SET")


def heading_of_show(node: syntax.Show) -> Columns:
    if node.name is None:
        return _ALL_HEADING
    return Columns((SPELLINGS.get(node.name.lower(), node.name),), (TEXT,))


def _set(session: Session, node: syntax.Set) -> None:
    name = node.name.lower()
    if len(node.values) > 1 and name not in ("search_path", "datestyle"):
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"SET {name} takes only one argument")
    values = map(quote_identifier, node.values) if name == "search_path" else node.values
    text = ", ".join(values) if node.values else None
    if node.local:
        warn_if_alone(session, "SET LOCAL")
    if name not in TRANSACTION_MODES:
        session.streams.settle()  # Their remaining rows must not change with the setting.
    if name in _CHECKED_BY_ROLE:
        session.host.refresh_catalog()
    session.host.change_setting(name, text, node.local)


def warn_if_alone(session: Session, command: str) -> None:
    if session.is_outside_block:
        session.host.report("warning", _outside_block(command))


def _end(session: Session, node: syntax.EndTransaction) -> Result:
    block, host = session.block, session.host
    if session.autocommit and (block is None or not block.explicit):
        if node.chain:
            raise _outside_block(f"{'COMMIT' if node.commit else 'ROLLBACK'} AND CHAIN")
        message = "there is no transaction in progress"
        host.report("warning", SqlState.NO_ACTIVE_SQL_TRANSACTION.error(message))
    modes = syntax.TransactionModes(host.transaction_isolation, host.read_only)
    committed = session.end_block(node.commit)
    if node.chain:
        chained = session.open_block()
        chained.explicit = True
        chained.set_modes(modes)
    return Result("COMMIT" if committed else "ROLLBACK")


def _savepoint(session: Session, node: syntax.Savepoint) -> Result:
    block = session.open_block()
    tag = {"define": "SAVEPOINT", "release": "RELEASE", "rollback": "ROLLBACK"}[node.action]
    if not block.explicit:
        raise _outside_block(
            {"RELEASE": "RELEASE SAVEPOINT", "ROLLBACK": "ROLLBACK TO SAVEPOINT"}.get(tag, tag)
        )
    if node.action == "rollback":
        block.roll_back_to(node.name)
    elif block.failed:
        raise in_failed_block()
    elif node.action == "define":
        block.define_savepoint(node.name)
    else:
        block.release_savepoint(node.name)
    return Result(tag)


def _outside_block(command: str) -> Error:
    return SqlState.NO_ACTIVE_SQL_TRANSACTION.error(
        f"{command} can only be used in transaction blocks"
    )
