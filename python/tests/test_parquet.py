"""Parquet files that pyarrow, polars and DuckDB wrote, and the columns of those libraries in memory."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiled_gpu as tg
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(0).integers(-9, 9, (60, 14)).astype(np.float32)
LARGE = np.random.default_rng(1).standard_normal((3000, 101), np.float32)
"""It has enough distinct values for several blocks of pages, and for pyarrow to give up its dictionary."""


def lists(matrix, is_fixed=False):
    fixed = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return fixed if is_fixed else fixed.cast(pa.list_(fixed.type.value_type))


def same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(found, expected)


def with_pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, **options)


def with_polars(**options):
    return lambda table, path: pl.from_arrow(table).write_parquet(path, **options)


def with_duckdb(options=""):
    return lambda table, path: duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' (FORMAT parquet{options})")


WRITERS = {
    "pyarrow": with_pyarrow(),
    "pyarrow, version 1": with_pyarrow(data_page_version="1.0", compression="gzip", data_page_size=5000),
    "pyarrow, version 2": with_pyarrow(data_page_version="2.0", compression="lz4", row_group_size=1100),
    "pyarrow, plain": with_pyarrow(use_dictionary=False, compression="none", write_page_checksum=True),
    "pyarrow, split": with_pyarrow(use_dictionary=False, use_byte_stream_split=True, compression="zstd"),
    "polars": with_polars(),
    "polars, small groups": with_polars(compression="lz4", row_group_size=700, data_page_size=3000),
    "duckdb": with_duckdb(),
    "duckdb, version 2": with_duckdb(", COMPRESSION zstd, PARQUET_VERSION v2, ROW_GROUP_SIZE 2048"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.parquet"


@pytest.mark.parametrize("writer", WRITERS)
def test_lists_and_plain_columns_from_every_writer(path, writer):
    ids = np.arange(len(LARGE)) ** 2
    table = pa.table({"id": ids, "emb": lists(LARGE), "fixed": lists(LARGE[:, :3], True), "x": LARGE[:, 0]})
    WRITERS[writer](table, path)
    same(tg.copy(f"{path}:emb"), LARGE)
    same(tg.copy(tg.open(f"{path}:emb")[2900:70:-7, 5::3]), LARGE[2900:70:-7, 5::3])
    same(tg.copy(f"{path}:fixed"), LARGE[:, :3])
    same(tg.copy(f"{path}:id"), ids[:, None])
    same(tg.copy(f"{path}:x,id"), np.stack([LARGE[:, 0], ids], axis=1))


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_every_type_of_number(path, dtype):
    matrix = X.astype(np.int64).astype(dtype)
    pq.write_table(pa.table({"emb": lists(matrix), "a": matrix[:, 0], "b": matrix[:, 1], "c": X[:, 2]}), path)
    same(tg.copy(path), matrix)
    same(tg.copy(f"{path}:b,a"), matrix[:, [1, 0]])
    assert_array_equal(tg.copy(f"{path}:a,c"), np.stack([matrix[:, 0].astype(float), X[:, 2]], axis=1))


def test_different_integers_stay_exact(path):
    pq.write_table(pa.table({"a": np.uint32([2**32 - 1]), "b": [2**62 + 1], "c": [True]}), path)
    same(tg.copy(f"{path}:a,b,c"), np.int64([[2**32 - 1, 2**62 + 1, 1]]))


def test_many_files(tmp_path):
    for number, part in enumerate(np.split(X, [0, 1, 9, 9, 20, 21, 30, 33, 40, 45, 50])):
        table = pa.table({"emb": lists(part), "a": part[:, 0], "b": part[:, 1], "text": ["x"] * len(part)})
        [with_pyarrow(row_group_size=4), with_polars(), with_duckdb()][number % 3](
            table, tmp_path / f"{number}.parquet"
        )
    (tmp_path / "_SUCCESS").touch()
    pq.write_metadata(table.schema, tmp_path / "_common_metadata")
    for name in ["", "*.parquet:emb"]:
        same(tg.copy(f"{tmp_path}/{name}", pinned_memory=4096), X)
        same(tg.gram(f"{tmp_path}/{name}", verify=True), X.T @ X)
    same(tg.copy(f"{tmp_path}:b,a"), X[:, [1, 0]])


def test_plain_columns_of_several_blocks_each(tmp_path):
    matrix = np.random.default_rng(2).integers(0, 200, (150_000, 5), np.uint8)
    for number, part in enumerate(np.split(matrix, [140_000])):
        pq.write_table(pa.table(list(part.T), list("abcde")), tmp_path / f"{number}.parquet", data_page_size=9000)
    same(tg.copy(f"{tmp_path}:a,b,c,d,e", pinned_memory="256KiB"), matrix)


def test_columns_that_are_not_named_must_agree_between_files(tmp_path):
    pq.write_table(pa.table({"a": [1.0], "b": [2.0]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"b": [4.0], "a": [3.0]}), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"different columns: .*1.parquet \(b, a\) is not like .*0.parquet \(a, b\)"):
        tg.open(tmp_path)
    same(tg.copy(f"{tmp_path}:a,b"), np.float64([[1, 2], [3, 4]]))


@pytest.mark.parametrize("index", [None, pd.Index(np.arange(60) ** 2), pd.Index(X[:, 0] + 0.5, name="time")])
def test_a_frame_of_floats_needs_no_names(path, index):
    pd.DataFrame(X, index, [f"c{number}" for number in range(14)]).to_parquet(path)
    same(tg.copy(path), X)
    same(tg.gram(path, pinned_memory=4096), X.T @ X)


def test_a_choice_that_is_unclear_or_wrong_lists_the_columns(path):
    day = pa.array([0], pa.date32())
    pq.write_table(pa.table({"id": [1], "u": [[1.0]], "v": [[2]], "day": day, "deep": [[[1.0]]], "a,b": [5.0]}), path)
    listed = r"id \(i64\), u \(lists of f64\), v \(lists of i64\), day \(other data\), deep \(other data\)"
    causes = {"": "not clear", ":w": "no column named 'w'", ":day": "neither", ":deep": "neither", ":id,u": "beside"}
    for suffix, cause in causes.items():
        with pytest.raises(ValueError, match=f"{cause}.*{listed}"):
            tg.open(f"{path}{suffix}")
    same(tg.copy(f"{path}:a,b"), np.float64([[5]]))
    pq.write_table(pa.table({"id": [1], "x": [2.0]}), path)
    with pytest.raises(ValueError, match=r"not clear.*id \(i64\), x \(f64\)"):
        tg.open(path)


ODD_ROWS = [
    ({41: None}, "row 41 is null"),
    ({0: None}, "row 0 is null"),
    ({41: []}, "row 41 has (an empty list|0 elements)"),
    ({41: [1.0] * 13 + [None]}, "row 41 has a null among its elements"),
    ({41: [1.0] * 15}, "row 41 has 15 elements, but row 0 has 14"),
    ({41: [1.0] * 12, 47: [1.0] * 16}, "row 41 has 12 elements, but row 0 has 14"),
]


def with_odd_rows(odd_rows):
    return pa.array([odd_rows.get(number, row) for number, row in enumerate(X.tolist())], pa.list_(pa.float64()))


@pytest.mark.parametrize("write", [with_pyarrow(row_group_size=20), with_polars(), with_duckdb()])
@pytest.mark.parametrize(("odd_rows", "fault"), ODD_ROWS)
def test_an_odd_list_names_the_file_and_the_row(tmp_path, write, odd_rows, fault):
    write(pa.table({"emb": with_odd_rows({})}), tmp_path / "0.parquet")
    write(pa.table({"emb": with_odd_rows(odd_rows)}), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=rf"1\.parquet.*: {fault} in the column 'emb'\nhelp: every row needs"):
        tg.mean(tmp_path, axis=0)


@pytest.mark.parametrize("write", [with_pyarrow(), with_pyarrow(write_statistics=False), with_polars(), with_duckdb()])
def test_a_null_in_a_plain_column_is_a_missing_value(tmp_path, write):
    is_null = (X[:, :2] > 4) & (np.arange(60) >= 30)[:, None]
    for name, rows in [("0.parquet", np.s_[:30]), ("1.parquet", np.s_[30:])]:
        columns = [pa.array(X[rows, col].astype(np.int32), mask=is_null[rows, col]) for col in range(2)]
        write(pa.table(columns, ["a", "b"]), tmp_path / name)
    source, known = f"{tmp_path}:a,b", np.where(is_null, np.nan, X[:, :2].astype(float))
    filled = np.where(is_null, np.nanmean(known, axis=0), known)
    assert_array_equal(tg.count(source, axis=0), (~is_null).sum(axis=0))
    assert_allclose(tg.mean(source, axis=0), np.nanmean(known, axis=0))
    assert_allclose(tg.nanstd(source, axis=1)[:30], known[:30].std(axis=1))
    assert_allclose(tg.gram(source), filled.T @ filled)
    with tg.cache(source) as held:
        assert_allclose(tg.mean(held, axis=0), np.nanmean(known, axis=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("write", [with_pyarrow(), with_polars(), with_duckdb()])
def test_nan_is_a_value_beside_nulls(path, write, dtype):
    is_null = np.array([False, True, False, False])
    a, b = (pa.array(np.array(column, dtype), mask=is_null) for column in ([1, 0, np.nan, 3], [1, 0, 2, 6]))
    write(pa.table({"a": a, "b": b}), path)
    with tg.cache(path) as held:
        for source in (path, held, tg.open(path)[[3, 2, 1, 0]] * 1):
            assert_array_equal(tg.reduce(source, ["count", "mean"], 0, verify=True), [[3, 3], [np.nan, 3]])
            assert_array_equal(tg.gram(source, verify=True), [[np.nan, np.nan], [np.nan, 50]])
            assert_array_equal(tg.nanmean(source, axis=0), [2, 3])
    assert_array_equal(tg.open(path).fill(7) @ np.ones(2), [2, 14, np.nan, 9])


@pytest.mark.parametrize(
    "make", [pl.Series, pa.array, lambda values: pd.Series(pa.array(values), dtype="float64[pyarrow]")]
)
def test_nan_is_a_value_beside_nulls_in_memory(make):
    column = make([1.0, None, np.nan, 3.0])
    assert_array_equal(tg.reduce(column, ["count", "sum"]), [3, np.nan])
    assert tg.nansum(column) == 4


def test_nan_is_a_value_in_a_file_without_nulls(path):
    pq.write_table(pa.table({"a": [1.0, np.nan]}), path)
    assert np.isnan(tg.sum(path))


def test_files_that_cannot_be_read_say_why(path):
    table = pa.table({"emb": lists(X)})
    pq.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    whole = path.read_bytes()
    for contents, cause in [
        (whole[:-1], "cut short"),
        (whole[:4], "cut short"),
        (whole[:4] + whole[2000:], "cut short"),
        (whole[:-8] + (300 << 20).to_bytes(4, "little") + b"PAR1", "the limit is 268435456"),
        (whole[:1000] + b"\x55" + whole[1001:], "damaged.*checksum"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=rf"x\.parquet: .*{cause}"):
            tg.sum(path)
    pq.write_table(table, path, compression="brotli")
    with pytest.raises(ValueError, match="BROTLI.*\nhelp: write it again"):
        tg.open(path)


def test_other_columns_may_be_of_any_type_but_not_nested_without_limit(path):
    others = {"time": pa.array([0], pa.timestamp("ns", "UTC")), "price": pa.array([1], pa.decimal128(9, 2))}
    others |= {"map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "place": [{"x": 1.5, "tags": ["a"]}]}
    pq.write_table(pa.table(others | {f"c{number}": [number] for number in range(200)}), path)
    same(tg.copy(f"{path}:place.x,c199"), np.float64([[1.5, 199]]))
    # A footer whose schema is a chain of 2**17 groups, each with one child.
    footer = b"\x15\x02\x19\xfc\x80\x80\x08" + b"\x35\x00\x18\x01a\x15\x02\x00" * 2**17
    path.write_bytes(b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(ValueError, match="more than 100 levels"):
        tg.open(path)


COLUMNS = {
    "polars": pl.Series,
    "pandas": lambda column: column.to_pandas(),
    "pandas, lists": lambda column: pd.Series(column.to_pylist(), range(len(column), 0, -1)),
    "pandas, Arrow": lambda column: column.to_pandas(types_mapper=pd.ArrowDtype),
    "pyarrow": lambda column: pa.chunked_array([column[:7], column[7:]]),
}


@pytest.mark.parametrize("library", COLUMNS)
def test_a_column_of_lists_in_memory(library):
    for is_fixed in (False, True):
        column = COLUMNS[library](lists(X, is_fixed))
        assert_array_equal(tg.copy(column, pinned_memory=4096), X)
        assert_array_equal(tg.copy(tg.open(column)[50:3:-4, 1::2]), X[50:3:-4, 1::2])
    # pandas has turned a null element into NaN by the time that it has made an array of each list.
    for odd_rows, fault in (case for case in ODD_ROWS if library != "pandas" or "among" not in case[1]):
        with pytest.raises(ValueError, match=fault):
            tg.sum(COLUMNS[library](with_odd_rows(odd_rows)))


@pytest.mark.parametrize(
    "make", [pl.Series, pa.array, *(lambda v, t=t: pd.Series(v, dtype=t) for t in ["Int64", "int64[pyarrow]"])]
)
def test_a_column_of_numbers_in_memory(make):
    same(tg.copy(make([1, 2, 2**60 + 1])), np.int64([1, 2, 2**60 + 1]))
    assert tg.mean(make([1, None, 4])) == 2.5
