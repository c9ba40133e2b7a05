"""The one family of errors that a request can end in. Each class is a `code` of the API."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Self


class FitwellError(Exception):
    """A refusal whose message names the cause and the remedy, and never quotes the data.

    `pointer` is a JSON Pointer into the request of a single fit, such as `/initial/a`.
    `members` become members of the problem document, such as `best` or `position`.
    `row` is the index of the row at fault, if `detail` mentions one by its `row_name`.
    """

    code: str
    status: int
    title: str

    def __init__(
        self, detail: str, pointer: str = "", *, row: int | None = None, **members: Any
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.pointer = pointer
        self.row = row
        self.members = members

    def again(self) -> Self:
        """The same refusal for another series, whose pointers can be moved apart from these."""
        return type(self)(self.detail, self.pointer, row=self.row, **deepcopy(self.members))

    def name_row(self, name: str) -> None:
        """Call the row at fault what the owner of a table calls it."""
        if self.row is not None:
            self.detail, self.row = self.detail.replace(row_name(self.row), name), None

    @property
    def field(self) -> str:
        """The top-level field that `pointer` leads into."""
        return self.pointer[1:].partition("/")[0]

    def within(self, prefix: str) -> Self:
        """This error, for a request in which the fit's fields lie under `prefix`."""
        return self.moved({"": prefix})

    def moved(self, places: Mapping[str, str]) -> Self:
        """This error, with the first of these prefixes that each pointer has replaced."""

        def move(pointer: str) -> str:
            old = next((old for old in places if f"{pointer}/".startswith(f"{old}/")), None)
            return pointer if old is None else places[old] + pointer[len(old) :]

        self.pointer = move(self.pointer)
        for cause in self.members.get("errors", ()):
            cause["pointer"] = move(cause["pointer"])
        return self

    def problem(self) -> Any:
        """This error as a problem document (RFC 9457)."""
        at_fault = self.pointer or self.status == 422
        return {
            "type": f"urn:fitwell:problem:{self.code}",
            "title": self.title,
            "status": self.status,
            "detail": self.detail,
            "code": self.code,
            "errors": [{"pointer": self.pointer, "detail": self.detail}] if at_fault else [],
            **self.members,
        }


class MalformedJson(FitwellError):
    code, status, title = "malformed_json", 400, "The body is not JSON"


class Unauthorized(FitwellError):
    code, status, title = "unauthorized", 401, "An API key is required"


class NotFound(FitwellError):
    code, status, title = "not_found", 404, "No such route"


class MethodNotAllowed(FitwellError):
    code, status, title = "method_not_allowed", 405, "Not a method of this route"


class TooLarge(FitwellError):
    code, status, title = "too_large", 413, "The request is past a limit"


class UnsupportedEncoding(FitwellError):
    code, status, title = "unsupported_encoding", 415, "The body's encoding is not supported"


class InvalidRequest(FitwellError):
    code, status, title = "invalid_request", 422, "The request is not valid"


class InvalidFormula(FitwellError):
    code, status, title = "invalid_formula", 422, "The formula is not valid"


class InvalidModel(FitwellError):
    code, status, title = "invalid_model", 422, "The model is not valid"


class InvalidFile(FitwellError):
    code, status, title = "invalid_file", 422, "The file cannot be read"


class DegenerateData(FitwellError):
    code, status, title = "degenerate_data", 422, "The data do not determine a fit"


class NotConverged(FitwellError):
    code, status, title = "not_converged", 422, "The fit did not converge"


class InternalError(FitwellError):
    code, status, title = "internal_error", 500, "The server failed"


class Busy(FitwellError):
    code, status, title = "busy", 503, "The server is busy"


class DeadlineExceeded(FitwellError):
    code, status, title = "deadline_exceeded", 504, "The deadline passed"


ERRORS = {error.code: error for error in FitwellError.__subclasses__()}


def error_from(problem: dict[str, Any]) -> FitwellError:
    """The error that a server's problem document stands for, even one of a later release."""
    members = dict(problem)
    code, status, title, detail = map(members.pop, ("code", "status", "title", "detail"))
    del members["type"]
    pointer = members["errors"][0]["pointer"] if members["errors"] else ""
    error = ERRORS.get(code, FitwellError)(detail, pointer, **members)
    error.code, error.status, error.title = code, status, title
    return error


def row_name(index: int) -> str:
    """A row of a request's arrays, in a message."""
    return f"the row of index {index}"


def pointer_to(*path: str | int) -> str:
    """The JSON Pointer (RFC 6901) of a path of keys and indices."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def misspelling_of(name: str, known: Iterable[str]) -> str | None:
    """The one known name that `name` is a slip of the fingers for, if there is just one.

    Names that merely look alike often mean different things, as `exclude` and `include` do.
    """
    meant = [other for other in known if _is_slip(name[:200].casefold(), other[:200].casefold())]
    return meant[0] if len(meant) == 1 else None


def _is_slip(typed: str, meant: str) -> bool:
    """Whether they differ in separators, and in one letter added, lost, changed or moved by one."""
    ours, theirs = (re.sub(r"[ _.-]", "", name) for name in (typed, meant))
    if ours == theirs or len(theirs) < 3:
        return ours == theirs
    while ours and ours[0] == theirs[:1]:
        ours, theirs = ours[1:], theirs[1:]
    while ours and ours[-1] == theirs[-1:]:
        ours, theirs = ours[:-1], theirs[:-1]
    # A digit, or a letter that is a word, tells `x1` from `x2` and `sigma_x` from `sigma_y`.
    if not (ours + theirs).isalpha() or theirs in re.findall(r"[^ _.-]+", meant):
        return False
    return max(len(ours), len(theirs)) == 1 or (len(ours) == 2 and ours == theirs[::-1])
