"""The DB-API's exceptions, with Snowflake's codes."""


class Warning(Exception):
    """The DB-API asks for it. It is never raised."""


class Error(Exception):
    """`errno`, `sqlstate` and `msg` are as in Snowflake's connector. `position` is a line and a column."""

    # The engine's own error. As a slot it is left out of a pickle.
    __slots__ = ("_cause",)
    _cause: object

    def __init__(
        self,
        msg: str,
        errno: int = -1,
        sqlstate: str = "",
        hint: str | None = None,
        position: tuple[int, int] | None = None,
        detail: str | None = None,
    ) -> None:
        super().__init__(msg, errno, sqlstate, hint, position, detail)
        self.msg, self.errno, self.sqlstate, self.hint, self.position = msg, errno, sqlstate, hint, position
        self.detail = detail

    def __str__(self) -> str:
        code = f"{self.errno:06} ({self.sqlstate}): " if self.errno >= 0 else ""
        place = " (at line {}, column {})".format(*self.position) if self.position else ""
        hint = f" Hint: {self.hint}" if self.hint else ""
        return f"{code}{self.msg}{place}{hint}" + (f"\n{self.detail}" if self.detail else "")


class InterfaceError(Error):
    """The package was used wrongly, as after `close`."""


class DatabaseError(Error):
    """A statement failed."""


class ProgrammingError(DatabaseError):
    """The statement is wrong, or is not allowed."""


class DataError(DatabaseError):
    """A value could not be read, converted or computed."""


class IntegrityError(DatabaseError):
    """A row breaks NOT NULL or a CHECK."""


class NotSupportedError(DatabaseError):
    """Snowflake may have this, and Snowmelt does not."""


class OperationalError(DatabaseError):
    """A lock, the disk, the network or a cancellation stopped the statement."""


class InternalError(DatabaseError):
    """A fault in Snowmelt."""


_BY_KIND: dict[str, type[Error]] = {
    "Misuse": InterfaceError,
    "Data": DataError,
    "Unsupported": NotSupportedError,
    "Internal": InternalError,
    **dict.fromkeys(["Cancelled", "Locked", "Storage", "Unavailable"], OperationalError),
}
_NULL_IN_NOT_NULL = "100072"


def from_engine(
    parts: tuple[str, str, str, str, str | None, tuple[int, int] | None, str | None], cause: object
) -> Error:
    kind, code, sqlstate, message, hint, position, detail = parts
    is_integrity = kind == "Data" and (code == _NULL_IN_NOT_NULL or sqlstate.startswith("23"))
    made = IntegrityError if is_integrity else _BY_KIND.get(kind, ProgrammingError)
    error = made(message, int(code), sqlstate, hint, position, detail)
    error._cause = cause
    return error
