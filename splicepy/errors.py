"""PEP 249's exception classes, and the SQLSTATE codes that choose among them.

A message is a lower-case fragment; detail (a fact) and hint (advice) are sentences.
"""

from __future__ import annotations

from enum import StrEnum


class Warning(Exception):
    """PEP 249's warning class. splicepy reports notices instead of raising it."""


class Error(Exception):
    """The base of every error that splicepy raises."""

    sqlstate: str = "XX000"
    schema: str | None = None
    datatype: str | None = None

    def __init__(
        self,
        message: str = "",
        *,
        detail: str | None = None,
        hint: str | None = None,
        position: int | None = None,
        table: str | None = None,
        column: str | None = None,
        constraint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self.hint = hint
        self.position = position  # Characters into the statement's text, counted from 1.
        self.context: str | None = None  # Where it happened, such as a file and line.
        self.table = table
        self.column = column
        self.constraint = constraint

    def __str__(self) -> str:
        notes = (("DETAIL", self.detail), ("HINT", self.hint), ("CONTEXT", self.context))
        return "\n".join([self.message, *(f"{label}:  {text}" for label, text in notes if text)])


class InterfaceError(Error):
    """The Python interface was misused, as with a closed connection."""


class DatabaseError(Error):
    """The database refused or failed a statement."""


class DataError(DatabaseError):
    """A value is malformed or out of range."""


class OperationalError(DatabaseError):
    """A conflict, time-out, limit or storage failure."""


class IntegrityError(DatabaseError):
    """A constraint would be broken."""


class InternalError(DatabaseError):
    """The transaction is in the wrong state, or an invariant broke."""


class ProgrammingError(DatabaseError):
    """The statement is wrong: its syntax, names or types."""


class NotSupportedError(DatabaseError):
    """PostgreSQL has the feature, and splicepy does not."""


# By SQLSTATE class, as psycopg maps them, so that `except` clauses carry over.
_CLASSES: dict[str, type[DatabaseError]] = {
    "0A": NotSupportedError,
    "22": DataError,
    "23": IntegrityError,
    **dict.fromkeys(("24", "25", "2B", "2D", "XX"), InternalError),
    **dict.fromkeys(("20", "21", "26", "34", "3D", "3F", "42", "44", "P0"), ProgrammingError),
}


def error_class(sqlstate: str) -> type[DatabaseError]:
    return _CLASSES.get(sqlstate[:2], OperationalError)


class SqlState(StrEnum):
    """PostgreSQL's error codes. Raise one with `raise SqlState.NAME.error(message)`."""

    CANNOT_CONNECT = "08001"
    CONNECTION_DOES_NOT_EXIST = "08003"
    CONNECTION_FAILURE = "08006"
    TRANSACTION_RESOLUTION_UNKNOWN = "08007"
    PROTOCOL_VIOLATION = "08P01"
    FEATURE_NOT_SUPPORTED = "0A000"
    INVALID_GRANT_OPERATION = "0LP01"
    STACKED_DIAGNOSTICS_WITHOUT_HANDLER = "0Z002"
    CASE_NOT_FOUND = "20000"
    CARDINALITY_VIOLATION = "21000"
    DATA_EXCEPTION = "22000"
    STRING_DATA_RIGHT_TRUNCATION = "22001"
    NUMERIC_VALUE_OUT_OF_RANGE = "22003"
    NULL_VALUE_NOT_ALLOWED = "22004"
    ERROR_IN_ASSIGNMENT = "22005"
    INVALID_DATETIME_FORMAT = "22007"
    DATETIME_FIELD_OVERFLOW = "22008"
    INVALID_TIME_ZONE_DISPLACEMENT = "22009"
    INVALID_USE_OF_ESCAPE_CHARACTER = "2200C"
    SEQUENCE_LIMIT_EXCEEDED = "2200H"
    SUBSTRING_ERROR = "22011"
    DIVISION_BY_ZERO = "22012"
    INVALID_PRECEDING_OR_FOLLOWING_SIZE = "22013"
    INVALID_ARGUMENT_FOR_NTILE = "22014"
    INTERVAL_FIELD_OVERFLOW = "22015"
    INVALID_ARGUMENT_FOR_NTH_VALUE = "22016"
    INVALID_REGULAR_EXPRESSION = "2201B"
    INVALID_ARGUMENT_FOR_LOGARITHM = "2201E"
    INVALID_ARGUMENT_FOR_POWER = "2201F"
    INVALID_ARGUMENT_FOR_WIDTH_BUCKET = "2201G"
    INVALID_ROW_COUNT_IN_LIMIT = "2201W"
    INVALID_ROW_COUNT_IN_OFFSET = "2201X"
    CHARACTER_NOT_IN_REPERTOIRE = "22021"
    INVALID_PARAMETER_VALUE = "22023"
    INVALID_ESCAPE_SEQUENCE = "22025"
    ARRAY_SUBSCRIPT_ERROR = "2202E"
    INVALID_TABLESAMPLE_REPEAT = "2202G"
    INVALID_TABLESAMPLE_ARGUMENT = "2202H"
    INVALID_JSON_SUBSCRIPT = "22033"
    NON_NUMERIC_JSON_ITEM = "22036"
    SINGLETON_JSON_ITEM_REQUIRED = "22038"
    JSON_ARRAY_NOT_FOUND = "22039"
    JSON_MEMBER_NOT_FOUND = "2203A"
    JSON_NUMBER_NOT_FOUND = "2203B"
    JSON_OBJECT_NOT_FOUND = "2203C"
    INVALID_TEXT_REPRESENTATION = "22P02"
    INVALID_BINARY_REPRESENTATION = "22P03"
    BAD_COPY_FILE_FORMAT = "22P04"
    UNTRANSLATABLE_CHARACTER = "22P05"
    NOT_NULL_VIOLATION = "23502"
    FOREIGN_KEY_VIOLATION = "23503"
    UNIQUE_VIOLATION = "23505"
    CHECK_VIOLATION = "23514"
    INVALID_CURSOR_STATE = "24000"
    ACTIVE_SQL_TRANSACTION = "25001"
    READ_ONLY_SQL_TRANSACTION = "25006"
    NO_ACTIVE_SQL_TRANSACTION = "25P01"
    IN_FAILED_SQL_TRANSACTION = "25P02"
    IDLE_IN_TRANSACTION_TIMEOUT = "25P03"
    INVALID_STATEMENT_NAME = "26000"
    TRIGGERED_DATA_CHANGE_VIOLATION = "27000"
    INVALID_AUTHORIZATION = "28000"
    INVALID_PASSWORD = "28P01"
    DEPENDENT_OBJECTS_STILL_EXIST = "2BP01"
    INVALID_TRANSACTION_TERMINATION = "2D000"
    FUNCTION_EXECUTED_NO_RETURN = "2F005"
    INVALID_CURSOR_NAME = "34000"
    EXTERNAL_ROUTINE_EXCEPTION = "38000"
    CONTAINING_SQL_NOT_PERMITTED = "38001"
    EXTERNAL_ROUTINE_INVOCATION_EXCEPTION = "39000"
    INVALID_SAVEPOINT = "3B001"
    INVALID_CATALOG_NAME = "3D000"
    INVALID_SCHEMA_NAME = "3F000"
    SERIALIZATION_FAILURE = "40001"
    STATEMENT_COMPLETION_UNKNOWN = "40003"
    DEADLOCK_DETECTED = "40P01"
    INSUFFICIENT_PRIVILEGE = "42501"
    SYNTAX_ERROR = "42601"
    INVALID_NAME = "42602"
    INVALID_COLUMN_DEFINITION = "42611"
    DUPLICATE_COLUMN = "42701"
    AMBIGUOUS_COLUMN = "42702"
    UNDEFINED_COLUMN = "42703"
    UNDEFINED_OBJECT = "42704"
    DUPLICATE_OBJECT = "42710"
    DUPLICATE_ALIAS = "42712"
    DUPLICATE_FUNCTION = "42723"
    AMBIGUOUS_FUNCTION = "42725"
    GROUPING_ERROR = "42803"
    DATATYPE_MISMATCH = "42804"
    WRONG_OBJECT_TYPE = "42809"
    INVALID_FOREIGN_KEY = "42830"
    CANNOT_COERCE = "42846"
    UNDEFINED_FUNCTION = "42883"
    GENERATED_ALWAYS = "428C9"
    RESERVED_NAME = "42939"
    UNDEFINED_TABLE = "42P01"
    UNDEFINED_PARAMETER = "42P02"
    DUPLICATE_CURSOR = "42P03"
    DUPLICATE_PREPARED_STATEMENT = "42P05"
    DUPLICATE_SCHEMA = "42P06"
    DUPLICATE_TABLE = "42P07"
    AMBIGUOUS_ALIAS = "42P09"
    INVALID_COLUMN_REFERENCE = "42P10"
    INVALID_CURSOR_DEFINITION = "42P11"
    INVALID_FUNCTION_DEFINITION = "42P13"
    INVALID_TABLE_DEFINITION = "42P16"
    INVALID_OBJECT_DEFINITION = "42P17"
    INDETERMINATE_DATATYPE = "42P18"
    INVALID_RECURSION = "42P19"
    WINDOWING_ERROR = "42P20"
    WITH_CHECK_OPTION_VIOLATION = "44000"
    DISK_FULL = "53100"
    OUT_OF_MEMORY = "53200"
    TOO_MANY_CONNECTIONS = "53300"
    PROGRAM_LIMIT_EXCEEDED = "54000"
    STATEMENT_TOO_COMPLEX = "54001"
    TOO_MANY_COLUMNS = "54011"
    TOO_MANY_ARGUMENTS = "54023"
    OBJECT_NOT_IN_PREREQUISITE_STATE = "55000"
    OBJECT_IN_USE = "55006"
    CANT_CHANGE_RUNTIME_PARAM = "55P02"
    LOCK_NOT_AVAILABLE = "55P03"
    UNSAFE_NEW_ENUM_VALUE_USAGE = "55P04"
    QUERY_CANCELED = "57014"
    ADMIN_SHUTDOWN = "57P01"
    IDLE_SESSION_TIMEOUT = "57P05"
    SYSTEM_ERROR = "58000"
    IO_ERROR = "58030"
    UNDEFINED_FILE = "58P01"
    SNAPSHOT_TOO_OLD = "72000"
    CONFIG_FILE_ERROR = "F0000"
    FOREIGN_SOURCE_ERROR = "HV000"
    FOREIGN_TABLE_NOT_FOUND = "HV00R"
    RAISE_EXCEPTION = "P0001"
    NO_DATA_FOUND = "P0002"
    TOO_MANY_ROWS = "P0003"
    ASSERT_FAILURE = "P0004"
    INTERNAL_ERROR = "XX000"
    DATA_CORRUPTED = "XX001"

    def error(
        self,
        message: str,
        *,
        detail: str | None = None,
        hint: str | None = None,
        position: int | None = None,
        table: str | None = None,
        column: str | None = None,
        constraint: str | None = None,
    ) -> DatabaseError:
        error = error_class(self.value)(
            message,
            detail=detail,
            hint=hint,
            position=position or None,
            table=table,
            column=column,
            constraint=constraint,
        )
        error.sqlstate = self.value
        return error


def unsupported(feature: str, position: int | None = None) -> DatabaseError:
    return SqlState.FEATURE_NOT_SUPPORTED.error(f"{feature} is not supported", position=position)
