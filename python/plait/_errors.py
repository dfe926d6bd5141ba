"""The one exception that plait raises."""

import enum


class ErrorCode(enum.Enum):
    """Why a call failed, or OK as the status of a request. The values are those of plait::ErrorCode."""

    OK = 0
    MALFORMED_MODEL = 1
    UNSUPPORTED = 2
    INVALID_ARGUMENT = 3
    HANDLE_IN_USE = 4
    OUT_OF_MEMORY = 5
    BUDGET_BUSY = 6
    NEVER_FITS = 7
    QUEUE_FULL = 8
    CANCELLED = 9
    DEADLINE = 10
    DEVICE_LOST = 11
    FILE_ACCESS = 12
    OVER_LIMIT = 13
    INTERNAL = 14


class Error(Exception):
    """The message names the file, the node, what was expected and what came."""

    __module__ = "plait"

    def __init__(self, message: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code
