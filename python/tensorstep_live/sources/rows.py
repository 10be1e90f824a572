"""Finds the row of the user's data that a sample is. Only a row that alone has the sample's values is named."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import os
import time
from typing import Any, Hashable, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from ..wire.channel import Json
from .matching import distinct_count, equal
from .tables import Table, paths_in, tables_in_files, tables_in_memory

_SECONDS = 4
# So many rows of a batch must all be found, which rules out a match by chance.
_ROWS_TESTED = 8
_LEAST_DISTINCT = 3
_MOST_COLUMNS = 256


class Match(NamedTuple):
    table: Table
    # Which of the batch's tensors it is of. The first is the one that was asked about.
    part: int
    # For each tested row of the batch, the table's rows that equal it. The sample's come first.
    hits: list[np.ndarray]
    distinct: int

    @property
    def is_asked(self) -> bool:
        return self.part == 0


def _comparable(elements: np.ndarray, like: np.ndarray) -> np.ndarray:
    if like.dtype.kind not in "OSU":
        return elements.astype(like.dtype)
    texts = [it.encode() if isinstance(it, str) else it for it in elements.ravel().tolist()]
    return np.array(texts, object).reshape(elements.shape)


def _can_give(source: np.ndarray, taken: np.ndarray) -> bool:
    kinds = {"f": "fiub", "i": "iub", "u": "iub", "b": "b", "O": "OSU"}
    return source.dtype.kind in kinds.get(taken.dtype.kind, "")


def _rows_equal_to(row: np.ndarray, array: np.ndarray) -> np.ndarray:
    """It narrows the rows down by a few elements first, so that a large array is read only in part."""
    hits = np.arange(len(array))
    telling = np.unique(row, return_index=True)[1] if row.dtype.kind != "O" else np.arange(row.size)
    for position in telling[:: max(1, len(telling) // 8)]:
        place = np.unravel_index(position, array.shape[1:]) if array.ndim > 1 else ()
        hits = hits[equal(_comparable(array[(hits, *place)], row), row[position])]
    parts = np.array_split(hits, 1 + len(hits) * row.size // 2**22)
    return np.concatenate(
        [it[equal(_comparable(array[it], row).reshape(len(it), row.size), row).all(axis=1)] for it in parts]
    )


def _chosen_columns(table: Table, rows: np.ndarray) -> Table | None:
    """The columns of a wider table that have the values of the rows' columns, if each has one."""
    array = table.array
    if array.ndim != 2 or not rows.shape[1] < array.shape[1] <= _MOST_COLUMNS or rows.dtype.kind == "O":
        return None
    anchor = rows[:, max(range(rows.shape[1]), key=lambda column: distinct_count(rows[:, column]))]
    finite = anchor[np.isfinite(anchor)]
    columns = (_comparable(array[:, column], rows) for column in range(array.shape[1]))
    found = next((it for it in columns if len(finite) and np.isin(finite, it).all()), None)
    if found is None:
        return None
    near = [_comparable(array[equal(found, value)], rows) for value in anchor]
    chosen: list[int] = []
    for values in rows.T:
        fits = np.all([equal(candidates, value).any(axis=0) for candidates, value in zip(near, values)], axis=0)
        fitting = [column for column in np.flatnonzero(fits) if column not in chosen]
        if not fitting:
            return None
        chosen.append(int(fitting[0]))
    names = tuple(table.columns[column] if table.columns else column for column in chosen)
    return table._replace(array=array[:, chosen], columns=names)


def _match(table: Table, batch: np.ndarray, order: Sequence[int], part: int) -> Match | None:
    if not _can_give(table.array, batch) or len(table.array) < len(batch) + (table.may_be_batch or len(batch) == 1):
        return None
    rows = batch[list(order)].reshape(len(order), -1)
    fitted = table if table.array[0:1].size == rows.shape[1] else _chosen_columns(table, rows)
    hits = []
    for row in rows:
        hits.append(_rows_equal_to(row, fitted.array) if fitted else np.empty(0))
        if not fitted or not len(hits[-1]):
            return None
    return fitted and Match(fitted, part, hits, distinct_count(rows))


def _in_time(tables: Iterable[Table]) -> Iterator[Table]:
    deadline = time.monotonic() + _SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < deadline, tables)


def _rank(match: Match) -> tuple[Any, ...]:
    """A table that has the element itself comes first. The longest is the one from before any split."""
    return not match.is_asked, -len(match.table.array), match.table.file is None, -match.distinct


def _proved_row(matches: list[Match]) -> tuple[int, list[Match]] | None:
    """The row, and the matches that agree on it."""
    for first in sorted(matches, key=_rank):
        agreeing: list[Match] = []
        hits = first.hits
        for other in (first, *(it for it in matches if it is not first)):
            is_as_long = len(other.table.array) == len(first.table.array)
            shared = [np.intersect1d(a, b) for a, b in zip(hits, other.hits)] if is_as_long else []
            if shared and all(map(len, shared)):
                agreeing, hits = [*agreeing, other], shared
        # A tensor that fits several tables is no more telling for that.
        if len(hits[0]) == 1 and sum({it.part: it.distinct for it in agreeing}.values()) >= _LEAST_DISTINCT:
            return int(hits[0][0]), agreeing
    return None


class RowFinder:
    """For the time of one stop."""

    def __init__(self) -> None:
        self._memory = list(_in_time(tables_in_memory()))
        self._files: list[Table] | None = None
        self._found: dict[Hashable, tuple[int, list[Match]]] = {}

    def whole_of(self, batch: np.ndarray) -> np.ndarray | None:
        """The user's array that has all of a batch's rows."""
        order = range(min(len(batch), _ROWS_TESTED)) if batch.ndim else ()
        matches = (_match(table, batch, order, 0) for table in _in_time(self._memory) if order)
        return next((it.table.array for it in matches if it and it.distinct >= _LEAST_DISTINCT), None)

    def sample_at(
        self, array: np.ndarray, position: int | None, others: Sequence[np.ndarray], is_one: bool
    ) -> Json | None:
        """`others` came with the array. With `is_one`, they may all be one sample. With no `position`, they must."""
        if self._files is None:
            self._files = list(_in_time(tables_in_files()))
        readings = [(array[None], [it[None] for it in others])] if is_one else []
        if array.ndim and position is not None:
            readings.append((array, [it for it in others if it.ndim and len(it) == len(array)]))
        for batch, rest in readings:
            row, place = divmod(position or 0, batch[0:1].size)
            key = (id(array), row if batch is array else -1)
            index, matches = self._find(key, batch, rest, row)
            is_own = any(it.is_asked for it in matches)
            step = None if position is None or batch.ndim != 3 else self._step_in(key, batch[row], place)
            if step and not is_own:
                return step
            if matches:
                asked = [it.table for it in matches if it.is_asked and position is not None]
                sample = _described(index, [it.table for it in matches], asked, place if batch.ndim <= 2 else None)
                if step and "column" in step:
                    sample["column"] = step["column"]
                return sample if is_own or position is None else {**sample, "isOfOthers": True}
        if not readings:
            return None
        sample = array if is_one else array[(position or 0) // array[0:1].size]
        file = self._file_of([array, *others] if is_one else [sample])
        return {"file": file} if file else {"values": np.array2string(np.asarray(sample), 200, 4, threshold=12)}

    def _step_in(self, key: Hashable, window: np.ndarray, place: int) -> Json | None:
        """A sample of a time series is a window on a longer table, and its label stands in yet another row."""
        step, column = divmod(place, window.shape[1])
        index, matches = self._find((key, step), window, [], step)
        tables = [it.table for it in matches if len(it.table.array) > len(window)]
        return _described(index, tables, tables, column) if tables else None

    def _find(self, key: Hashable, batch: np.ndarray, rest: Sequence[np.ndarray], row: int) -> tuple[int, list[Match]]:
        """It searches once for each `key`. With no matches, the row means nothing."""
        if key not in self._found:
            order = [row, *(other for other in range(len(batch)) if other != row)][:_ROWS_TESTED]
            tables = _in_time([*self._memory, *(self._files or ())])
            parts = [(part, it) for part, it in enumerate((batch, *rest)) if it.size]
            matches = [_match(table, it, order, part) for table in tables for part, it in parts]
            self._found[key] = _proved_row([match for match in matches if match]) or (0, [])
        return self._found[key]

    def _file_of(self, parts: Sequence[np.ndarray]) -> str | None:
        """A sample may be a file's name, a record in a file, or all that a file holds."""
        for part in parts:
            for table in _in_time(self._files or ()):
                is_alike = table.array.size == part.size and _can_give(table.array, part)
                is_telling = is_alike and distinct_count(part) >= _LEAST_DISTINCT
                if is_telling and equal(_comparable(table.array, part).ravel(), part.ravel()).all():
                    return table.file
            text = part.item() if part.size == 1 else None
            if isinstance(text, bytes):
                named = paths_in(Table(np.array([text], object)))
                listed = [Table(None, file=path) for table in self._memory for path in paths_in(table)]
                holding = (it.file for it in _in_time(listed) if it.file and len(text) >= 8 and _holds(it.file, text))
                return named[0] if named else next(holding, None)
        return None


def _holds(path: str, text: bytes) -> bool:
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(text) >= 0
    return False


def _described(index: int, tables: list[Table], asked: list[Table], place: int | None) -> Json:
    """`asked` are the tables that have the element in question, at `place` in its row."""
    tables = [*asked, *tables]
    columns: list[Any] = []
    for table in asked if place is not None else ():
        width = table.array[0:1].size
        if table.columns and len(table.columns) == width:
            columns.insert(0, table.columns[place or 0])
        elif width > 1:
            columns.append(place)
    paths = [path for table in tables for path in paths_in(table._replace(array=table.array[index : index + 1]))]
    named = next((it for it in tables if it.name), tables[0])
    label = index if named.labels is None else named.labels[index]
    sample = {
        "index": index,
        "label": None if str(label) == str(index) else str(label),
        "array": named.name,
        "column": columns[0] if columns else None,
        "file": next((it.file for it in tables if it.file), os.path.abspath(paths[0]) if paths else None),
    }
    return {key: it for key, it in sample.items() if it is not None}
