"""Gives a table's columns their roles: those that the request names, and those safe to guess."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from fitwell.errors import FitwellError, InvalidRequest, pointer_to
from fitwell.specs.tables import ColumnChoice, ColumnsUsed
from fitwell.tables.levels import lookalikes, spell_numbers
from fitwell.tables.table import ColumnType, Finder, Table, listed, shown

# What a formula may call its features, whatever their names.
_ALIAS = re.compile(r"[xX]|x[1-9][0-9]*")
_ROW_NAMES = re.compile(r"(?i)row[ ._]?names")
_INDEX_NAME = re.compile(rf"{_ROW_NAMES.pattern}|id|index|row|no\.?|#")
_IDENTIFIER_NAME = re.compile(r"(?:.*[\W_])?(?i:id)|.*[a-z]I[dD]")
_CONSTANTS = ("pi", "e")
_READINGS = ("y", "replicates", "series")
# This many distinct labels are enough to show that a column of text holds numbers.
_LABELS_READ = 1000
_SERIES_ONLY = "is for several series: send it to `batch` or `global`"
_NOT_HERE = {
    "group": _SERIES_ONLY,
    "series": _SERIES_ONLY,
    "cluster": 'is for an ols fit with `covariance_type` "cluster"',
}


@dataclass(frozen=True, slots=True)
class Needs:
    """What a request asks of a table."""

    roles: Collection[str]
    """The members of `columns` that it takes."""
    terms: Collection[str] = ()
    """The names in its terms."""
    formula: Collection[str] = ()
    """The names in its formula, of which those that are not features become parameters."""
    takes_all: bool = False
    """Whether it has a linear fit without terms, which uses every column that it is given."""
    coordinates: Sequence[int] = ()
    """How many coordinates a point may have, if the fit is of a shape."""
    responses: Sequence[str] = ()
    """The names on the left sides of its formulas."""
    constant: bool = False
    """Whether it may be just a mean, which needs no feature."""
    takes_categories: bool = False


@dataclass(frozen=True, slots=True)
class Choice:
    """Columns by their index in the table. A shape's coordinates are `x`."""

    roles: dict[str, list[int]]
    """The columns for each member of `columns` that is in use. `categories` are also in `x`."""
    series: dict[str, list[int]] = field(default_factory=dict)
    references: dict[int, str] = field(default_factory=dict)
    """The reference levels that the request names."""

    def __getitem__(self, role: str) -> list[int]:
        return self.roles.get(role, [])

    @property
    def readings(self) -> list[int]:
        return [index for role in _READINGS for index in self[role]]

    def of(self, field: str) -> list[int]:
        """The columns that stand for one of a request's arrays."""
        return self.readings if field == "y" else self[field]

    @property
    def used(self) -> list[int]:
        return sorted({index for indices in self.roles.values() for index in indices})

    def feature_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """A mean reads no column, but every fit has a feature. It gets an `x` that is always 0."""
        return tuple(names[index] for index in self["x"]) or ("x",)

    def referenced(self, names: Sequence[str]) -> list[str]:
        """The categories whose reference level the request names."""
        return [names[index] for index in self.references]

    def report(self, names: Sequence[str]) -> ColumnsUsed:
        readings, used = [names[index] for index in self.readings], set(self.used)
        return {
            "y": readings[0] if self["y"] else readings or None,
            "x": [names[index] for index in self["x"]],
            "ignored": [name for index, name in enumerate(names) if index not in used],
        }


def choose(table: Table, columns: ColumnChoice | None, needs: Needs) -> Choice:
    """The columns of a fit."""
    chooser = _Chooser(table, columns, needs)
    if needs.coordinates:
        chooser.choose_coordinates()
    else:
        chooser.choose_y()
        chooser.choose_x()
        chooser.refuse_parameters_named_as_columns()
    return chooser.finish()


def match(
    table: Table,
    columns: ColumnChoice | None,
    needs: Needs,
    features: Sequence[str],
    categories: Collection[str],
) -> Choice:
    """The columns of a model's features: by their names, unless `columns.x` gives others."""
    chooser = _Chooser(table, columns, needs)
    roles = chooser.roles
    by_name = [chooser.finder.matches(name) for name in features]
    own = [found[0] for found in by_name if len(found) == 1]
    if "x" not in roles or sorted(roles["x"]) == sorted(own):
        roles["x"] = own
        for name in (n for n, found in zip(features, by_name, strict=True) if len(found) != 1):
            raise table.refusal(
                f"The model needs {listed(features)}. {chooser.finder.explain(name)} To use "
                "columns of other names, list them in `columns.x` in the model's order.",
                "/columns/x",
            )
    if len(roles["x"]) != len(features):
        raise InvalidRequest(
            f"`columns.x` needs a column for each of the model's features: {listed(features)}.",
            "/columns/x",
        )
    pairs = zip(features, roles["x"], strict=True)
    return Choice(roles | {"categories": [index for name, index in pairs if name in categories]})


class _Chooser:
    def __init__(self, table: Table, columns: ColumnChoice | None, needs: Needs) -> None:
        self.table, self.needs = table, needs
        self.finder = Finder(table.header, table.names)
        self.roles: dict[str, list[int]] = {}
        for role, name, pointer in columns.named() if columns else ():
            if role not in needs.roles:
                reason = _NOT_HERE.get(role, "has no meaning for this request. Remove it")
                raise InvalidRequest(f"`columns.{role}` {reason}.", f"/columns/{role}")
            if len(found := self.finder.matches(name)) != 1:
                raise table.refusal(self.finder.explain(name), pointer)
            self.roles.setdefault(role, []).append(found[0])
        readings = iter(self.roles.get("series", ()))
        wide = (columns and columns.series) or {}
        self.series = {key: list(islice(readings, len(names))) for key, names in wide.items()}
        self.categories = set(self.roles.pop("categories", ()))
        levels = (columns and columns.reference) or {}
        self.references = dict(zip(self.roles.pop("reference", ()), levels.values(), strict=True))
        self.mentioned = {*needs.terms, *needs.formula}
        fitted = Counter(i for role in ("x", *_READINGS) for i in self.roles.get(role, ()))
        for index in (index for index, count in fitted.items() if count > 1):
            raise InvalidRequest(
                f"`columns` names {self._listed([index])} twice among `x` and `y`.", "/columns"
            )

    def choose_y(self) -> None:
        for name in self.needs.responses:
            self._take_left_side(name)
        if self.roles.keys() & _READINGS:
            return
        names, x = self.table.names, self.roles.get("x", [])
        free = [index for index in self._free() if index not in self.categories]
        numbers = self._without_counters(self._of_type(sorted(free + x), "number"), 2)
        left = [i for i in numbers if i in free and names[i] not in self.mentioned]
        named = [index for index in self.finder.matches("y") if index in free]
        if len(named) == 1:
            self.roles["y"] = named
        elif len(left) == 1 and (x or len(numbers) > 1 or self._of_type(free, "date")):
            self.roles["y"] = left
        elif len(numbers) == 2 and numbers[1] in free:
            self.roles["y"] = numbers[1:]
        elif len(numbers) == 1 and self.needs.constant and not x:
            self.roles["y"] = numbers
        elif len(names) == 1:
            raise self._question("A fit needs two columns, one for `x` and one for `y`.", "")
        else:
            raise self._question("Name the column to predict in `columns.y`.", "/y")

    def _take_left_side(self, name: str) -> None:
        """Beside readings that `columns` names, a left side that is no column is only a label."""
        found = self.finder.matches(name)
        readings = [index for role in _READINGS for index in self.roles.get(role, ())]
        if not readings and len(found) != 1:
            raise InvalidRequest(f"On the formula's left: {self.finder.explain(name)}", "/formula")
        if not readings and found[0] in self._free():
            self.roles["y"] = found
        elif found and found[0] not in readings:
            raise InvalidRequest(
                f"The formula's left side is {shown(name)}, but `columns` or another formula "
                "says otherwise. Name the column to predict in one place.",
                "/formula",
            )

    def choose_x(self) -> None:
        if "x" in self.roles:
            return
        names, free = self.table.names, self._free()
        readings = {index for role in _READINGS for index in self.roles.get(role, ())}
        # In a formula, the name of a column with another role is a parameter's. Terms have none.
        named = [
            index
            for index, name in enumerate(names)
            if (name in self.needs.terms and index not in readings)
            or (name in self.needs.formula and index in free)
        ]
        aliases = set(filter(_ALIAS.fullmatch, self.mentioned.difference(names)))
        x, is_mean = named, self.needs.constant and not (named or aliases)
        if (aliases or self.needs.takes_all or not named) and not is_mean:
            x = self._without_counters(sorted({*named, *filter(self._varies, free)}), 1)
        if not (self.needs.takes_categories or is_mean):
            self._refuse_unused_categories(set(free) - set(named))
        for index in x:
            if self._is_undeclared_text(index) and index not in named:
                self._require_plain_category(index)
        if not (x or is_mean):
            raise self._question("A fit needs two columns, and none is left for `x`.", "/x")
        if len(x) > 1 and aliases == {"x"} and not self.needs.takes_categories:
            raise self._question(
                f"Any of {self._listed(x)} could be the curve's `x`. Name it in `columns.x`.", "/x"
            )
        self.roles["x"] = x

    def choose_coordinates(self) -> None:
        """Take those named in `x` and then `y`. Other columns fill in, if just enough are left."""
        free, sizes = self._free(), self.needs.coordinates
        x, y = self.roles.pop("x", []), self.roles.pop("y", [])
        if len(x + y) < min(sizes):
            x = x + self._without_counters(self._of_type(free, "number", "date"), 2 - len(x + y))
            if len(x + y) == min(sizes):
                self._refuse_unused_categories(free)
            sizes = [min(sizes)]
        if len(x + y) not in sizes:
            least, *more = ({2: "two", 3: "three"}[size] for size in self.needs.coordinates)
            raise InvalidRequest(
                f"This shape needs {least} columns of coordinates{', or three' * bool(more)}. "
                f"Name them in `columns.x`. The columns are {listed(self.table.names)}.",
                "/columns",
            )
        self.roles["x"] = x + y

    def refuse_parameters_named_as_columns(self) -> None:
        for index in self._free():
            name = self.table.names[index]
            if name in self.needs.formula and not (name in _CONSTANTS or _ALIAS.fullmatch(name)):
                raise InvalidRequest(
                    f"{shown(name)} would be fitted as a parameter, but it is also a column. Add "
                    "it to `columns.x`, or give the parameter another name.",
                    "/formula",
                )

    def finish(self) -> Choice:
        x = self.roles["x"]
        for index in sorted(self.categories.intersection(self._free())):
            raise InvalidRequest(
                f"`columns.categories` names {self._listed([index])}, which is not among `x`.",
                "/columns/categories",
            )
        for index in filter(self._is_undeclared_text, x):
            self._refuse_numerals(index)
        if self.needs.takes_categories:
            self.roles["categories"] = [
                i for i in x if i in self.categories or self._type(i) == "text"
            ]
        for index in sorted(self.categories.intersection(x) - {*self.roles.get("categories", ())}):
            raise InvalidRequest(
                f"Only a linear fit takes a category. Take {self._listed([index])} out of "
                "`columns.categories`, or fit each of its levels alone with `columns.group`.",
                "/columns/categories",
            )
        for index in (*self.roles.get("categories", ()), *self.roles.get("group", ())):
            self._refuse_lookalikes(index)
        for index in sorted(self.references.keys() - self.roles.get("categories", ())):
            raise InvalidRequest(
                f"`columns.reference` names {self._listed([index])}, which is not a category among "
                "`x`. A column of numbers is one only if it is listed in `columns.categories`.",
                pointer_to("columns", "reference", self.table.names[index]),
            )
        if len(self.roles.get("sigma_x", x)) != len(x):
            raise InvalidRequest(
                f"`columns.sigma_x` needs a column for each of {self._listed(x)}.",
                "/columns/sigma_x",
            )
        return Choice(self.roles, self.series, self.references)

    def _free(self) -> list[int]:
        taken = {index for indices in self.roles.values() for index in indices}
        return [index for index in range(len(self.table.names)) if index not in taken]

    def _type(self, index: int) -> ColumnType:
        """A categorical column counts as text, whatever its levels are."""
        found = self.table.type(index)
        return "text" if found != "empty" and self.table.is_categorical(index) else found

    def _of_type(self, indices: Iterable[int], *types: str) -> list[int]:
        return [i for i in indices if self._type(i) in types and not self.table.is_index(i)]

    def _is_declared(self, index: int) -> bool:
        return index in self.categories or self.table.is_categorical(index)

    def _is_undeclared_text(self, index: int) -> bool:
        return self.table.type(index) == "text" and not self._is_declared(index)

    def _without_counters(self, indices: list[int], least: int) -> list[int]:
        """Pass over columns such as `id` that only count the rows, if `least` others are left."""
        if len(indices) <= least:
            return indices
        others = [index for index in indices if not self._is_counter(index)]
        return others if len(others) >= least else indices

    def _is_counter(self, index: int) -> bool:
        """R's `rownames` still hold the first table's count once rows are filtered or sorted."""
        name = self.table.names[index]
        return (
            bool(_INDEX_NAME.fullmatch(name))
            and not (name in self.mentioned or self._is_declared(index))
            and index in self._free()
            and self.table.type(index) == "number"
            and bool(_ROW_NAMES.fullmatch(name) or self.table.counts_rows(index))
        )

    def _varies(self, index: int) -> bool:
        """Whether a column can explain anything: it is no index, identifier or constant label."""
        if index in self.categories or self._of_type([index], "number", "date"):
            return True
        if not self._of_type([index], "text", "boolean"):
            return False
        levels, filled = self.table.census(index)
        if levels == 1 and filled == self.table.n:
            return False
        return levels < filled or self._type(index) == "boolean" or self._may_be_measured(index)

    def _may_be_measured(self, index: int) -> bool:
        """Whether text that differs on every row is likelier to be numbers than identifiers."""
        name = self.table.names[index]
        if _INDEX_NAME.fullmatch(name) or _IDENTIFIER_NAME.fullmatch(name):
            return False
        labels = self.table.label_names(index, _LABELS_READ)
        padded = any(re.fullmatch("0[0-9]+", label) for label in labels)
        return not (padded or self._is_declared(index)) and spell_numbers(labels)

    def _refuse_numerals(self, index: int) -> None:
        """Each distinct number would become a level, with a weight of its own."""
        if spell_numbers(self.table.label_names(index, _LABELS_READ)):
            raise self.table.refusal(
                f"Column {self._listed([index])} is text, but its cells spell numbers. Send them "
                "as numbers. If they are levels, as postcodes are, list the column in "
                "`columns.categories`; to leave it out, name the features in `columns.x`."
            )

    def _refuse_lookalikes(self, index: int) -> None:
        """A mistyped label would become a level or a series of its own."""
        if self._is_declared(index) or not self.table.holds_text(index):
            return
        if pair := lookalikes(self.table.label_names(index)):
            raise self.table.refusal(
                f"Column {self._listed([index])} has the labels {shown(pair[0])} and "
                f"{shown(pair[1])}, which differ only in letter case, width, spaces or a full "
                "stop. Spell them alike. If they do differ, list the column in "
                "`columns.categories`."
            )

    def _require_plain_category(self, index: int) -> None:
        self._refuse_numerals(index)
        levels, filled = self.table.census(index)
        if filled < self.table.n:
            doubt = "has empty cells, so it may be notes"
        elif 2 * levels > self.table.n:
            doubt = "has very many values, so it may be notes"
        else:
            return
        raise self._question(
            f"The text in {self._listed([index])} {doubt}. If it is a category as it stands, or "
            "should be left out, name the features in `columns.x`.",
            "/x",
        )

    def _refuse_unused_categories(self, unused: Iterable[int]) -> None:
        """One curve through several kinds of row would fit none of them."""
        for index in self._of_type(sorted(unused), "text", "boolean"):
            if self._varies(index):
                raise self._question(
                    f"The fit would pool the rows of every {self._listed([index])}. To fit each "
                    "alone, send a batch with `columns.group`. To pool them, name the features "
                    "in `columns.x`.",
                    "/x",
                )

    def _listed(self, indices: Iterable[int]) -> str:
        return listed([self.table.names[index] for index in indices])

    def _question(self, detail: str, member: str) -> FitwellError:
        columns = listed(self.table.names)
        return self.table.refusal(f"{detail} The columns are {columns}.", f"/columns{member}")
