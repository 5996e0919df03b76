"""The engine's errors as exceptions. Those that Python has a class for derive from that too."""

import concurrent.futures


class Error(Exception):
    """An error of the engine. If a stage raised an exception, that is its `__cause__`."""

    code = "UNKNOWN"
    """The status's code, such as "FAILED_PRECONDITION"."""


class InvalidArgumentError(Error, ValueError):
    """A model, an input or an option is wrong."""


class NotFoundError(Error, FileNotFoundError):
    """A file is missing."""


class UnimplementedError(Error, NotImplementedError):
    """The model needs something that Troupe lacks."""


class ResourceExhaustedError(Error):
    """A queue is full, a limit was passed, or memory ran out."""


class DeadlineExceededError(Error, TimeoutError):
    """The request could not end within its `timeout`."""


class CancelledError(Error, concurrent.futures.CancelledError):
    """The request was cancelled, or its stream or engine was closed."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "NOT_FOUND": NotFoundError,
    "UNIMPLEMENTED": UnimplementedError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "CANCELLED": CancelledError,
}


# The module calls these two.


def _from_status(code: str, message: str, cause: BaseException | None) -> BaseException:
    if cause is not None and not isinstance(cause, Exception):
        return cause  # KeyboardInterrupt and SystemExit must stay what they are.
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    if cause is not None:
        error.__cause__ = cause
    return error


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode()
