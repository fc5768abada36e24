"""Arrays, tables, labels, chunks and files."""

import datetime
import enum
import sqlite3
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import CRATE, clusters, quick, result
from numpy.testing import assert_allclose, assert_array_equal

import layerwise as lw


def test_arrays_are_not_copied_in_any_layout():
    x = np.random.default_rng(0).normal(size=(20_000, 100)).astype(np.float32)
    read_only = x.view()
    read_only.flags.writeable = False
    for layout in (
        read_only,
        np.asfortranarray(x),
        x[::-1, ::2],
        x.astype(np.float64),
        pd.DataFrame(x).add_prefix("c"),
    ):
        tracemalloc.start()
        codes = lw.Autoencoder(1, epochs=1).fit(layout).transform(layout)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < x.nbytes / 8
        assert codes.dtype == np.asarray(layout).dtype
        assert_array_equal(codes, lw.Autoencoder(1, epochs=1).fit_transform(np.ascontiguousarray(layout)))


@pytest.mark.parametrize("kind", [lw.Autoencoder, lw.Classifier, lw.OutlierDetector])
def test_gaps_are_allowed_unless_an_array_had_none(kind):
    x, y = clusters(60)
    gaps = np.where(x == x[5, 1], np.nan, x)
    with pytest.raises(ValueError, match="row 5, column 1.*`allow_missing=True`"):
        result(quick(kind).fit(x, y), gaps)
    for estimator in (quick(kind).fit(gaps, y), quick(kind, allow_missing=True).fit(x, y)):
        assert np.isfinite(result(estimator, gaps)).all()
    table = pd.DataFrame(x).add_prefix("c")
    assert np.isfinite(result(quick(kind).fit(table, y), table.mask(np.isnan(gaps)))).all()


def test_odd_arrays_are_converted():
    x = np.random.default_rng(0).integers(9, size=(50, 3)).astype(np.float64)
    packed = np.zeros(50, [("flag", "u1"), ("cells", "f8", 3)])
    packed["cells"] = x
    expected = lw.PCA().fit_transform(x)
    for odd in (packed["cells"], x.astype(">f8"), x.astype(int), x.astype(np.uint8), x.tolist()):
        assert_allclose(lw.PCA().fit_transform(odd), expected, atol=1e-4)
    imputer = quick(lw.Imputer).fit(x)
    assert_array_equal(imputer.transform(np.ma.masked_equal(x, 4)), imputer.transform(np.where(x == 4, np.nan, x)))


def test_buffers_from_a_network_need_not_be_aligned():
    def shifted(array):
        return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)

    x, _ = clusters(50)
    arrays = x, x[:, 0].copy(), 1.0 + np.arange(50)
    expected, regressor = quick(lw.Regressor).fit(*arrays), quick(lw.Regressor).fit(*map(shifted, arrays))
    assert_array_equal(regressor.predict(shifted(x)), expected.predict(x))
    assert regressor.predict(shifted(x)[:0]).shape == (0,)
    assert_array_equal(lw.PCA().fit_chunks([shifted(x)]).mean_, lw.PCA().fit(x).mean_)


def test_every_kind_of_table_gives_the_same_model(penguins):
    X, y = penguins.drop(columns="species"), penguins["species"]
    table = pa.Table.from_pandas(X)
    expected = quick(lw.Classifier).fit(X, y)
    assert expected.score(X, y) > 0.95
    assert '"sex"' in expected.summary()
    categories = X.astype({"island": "category", "sex": "category"}).set_axis(X.index[::-1] * 2)
    for other in (pl.from_pandas(X), pa.concat_tables([table[:99], table[99:]]), table.to_batches()[0], categories):
        classifier = quick(lw.Classifier).fit(other, y)
        assert list(classifier.feature_names_in_) == list(X.columns)
        assert_array_equal(classifier.predict_proba(X), expected.predict_proba(other))
    assert expected.predict(X[:0]).shape == (0,)
    assert_array_equal(expected.predict_proba(X.assign(island="new")), expected.predict_proba(X.assign(island=None)))
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(expected.predict_proba(X.to_numpy()), expected.predict_proba(X))


def mixed_table():
    size = np.random.default_rng(0).normal(size=200)
    full = pd.DataFrame(
        {
            "size": size,
            "rooms": pd.array((3 + size).round().astype(int), dtype="Int32"),
            "word": np.where(size > 0, "large", "small"),
            "grade": pd.Categorical(np.where(size > 0, 20, 10), categories=[20, 10], ordered=True),
            "band": pd.cut(size, [-9, 0, 9]),
            "flag": pd.array(size > 0, dtype="boolean"),
            "day": pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta((9 * size).round(), "D"),
        }
    ).set_axis(np.arange(200) // 2)
    return full, full.mask(np.arange(200)[:, None] % 20 == np.arange(7))


def test_an_imputer_fills_a_table_and_keeps_the_rest():
    full, X = mixed_table()
    imputer = lw.Imputer(epochs=100).fit(X)
    for filled in (imputer.transform(X), *imputer.draws(X, 1)):
        assert not filled.isna().any(axis=None)
        pd.testing.assert_frame_equal(filled.mask(X.isna().to_numpy()), X)
    filled = imputer.transform(X)
    for name in ("word", "grade", "band", "flag"):
        assert (filled[name] != full[name]).sum() <= 1
    assert (filled["day"] - full["day"]).abs().max() < pd.Timedelta(days=9)
    assert set(imputer.transform(X.assign(word="unheard of"))["word"]) == {"unheard of"}
    assert imputer.transform(X[2:3].assign(word=np.nan))["word"].item() == full["word"].iloc[2]


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda X: pa.Table.from_pandas(X, preserve_index=False)])
def test_an_imputer_returns_the_kind_of_table_that_it_is_given(convert):
    X = convert(mixed_table()[1].drop(columns=["band", "grade"]).assign(level=lambda X: X["word"].astype("category")))
    if isinstance(X, pl.DataFrame):
        X = X.with_columns(rank=X["word"].cast(pl.Enum(["small", "large"])))
    filled = quick(lw.Imputer).fit_transform(X)
    assert type(filled) is type(X)
    assert filled.schema == X.schema
    assert not any(column.null_count for column in pa.table(filled).columns)


def test_an_autoencoder_rebuilds_text(penguins):
    autoencoder = lw.Autoencoder(6).fit(penguins)
    rebuilt = autoencoder.inverse_transform(autoencoder.transform(penguins))
    pd.testing.assert_frame_equal(rebuilt, autoencoder.reconstruct(penguins))
    assert (rebuilt["species"] == penguins["species"]).mean() > 0.95


class Colour(enum.Enum):
    RED, BLUE = 1, 2


LABELS = [("no", "yes"), ("1", "2"), (False, True), (-1, 1), (3, 10**12), (0.0, 2.0)]
OTHER_LABELS = [tuple(Colour), ((1, 2), (3, 4)), (1, "a"), (datetime.date(2020, 1, 1), datetime.date(2021, 1, 1))]


@pytest.mark.parametrize("labels", LABELS + OTHER_LABELS, ids=str)
def test_labels_come_back_as_they_were(labels, tmp_path):
    x = np.repeat([[-1.0], [1.0]], 20, axis=0)
    y = [label for label in labels for _ in range(20)]
    classifiers = [quick(lw.Classifier).fit(x, y)]
    if labels in LABELS:
        classifiers[0].save(tmp_path / "model")
        classifiers.append(lw.load(tmp_path / "model"))
        for column in (
            pd.Series(pd.array([*y[:-1], None])),
            pl.Series([*y[:-1], None]),
            pa.array(y),
            pd.Categorical(y),
        ):
            classifiers.append(quick(lw.Classifier).fit(x, column))
    for classifier in classifiers:
        assert [(type(label), label) for label in classifier.predict(x).tolist()] == [
            (type(label), label) for label in y
        ]


def test_several_targets():
    x, _ = clusters(300)
    targets = pd.DataFrame({"sum": 100 * (x[:, 0] + x[:, 1]), "first": x[:, 0]})
    regressor = quick(lw.Regressor).fit(x, targets.mask(np.arange(300)[:, None] % 9 == [0, 1]))
    assert regressor.score(x, targets) > 0.95
    assert '"sum", "first"' in regressor.summary()


def test_sorted_chunks_of_a_table(kind, penguins):
    y = penguins["species" if kind is lw.Classifier else "body_mass_g"]
    X = penguins.drop(columns=y.name)
    if kind is lw.PCA:
        X = X.select_dtypes("number").fillna(0)
    parts = [slice(first, first + 50) for first in range(0, len(X), 50)]
    chunks = [(X[part], y[part]) if kind in (lw.Classifier, lw.Regressor) else X[part] for part in parts]
    whole, chunked = quick(kind).fit(X, y), quick(kind).fit_chunks(lambda: iter(chunks))
    if kind is lw.Imputer:
        pd.testing.assert_frame_equal(result(chunked, X), result(whole, X), rtol=0.1)
    else:
        assert_allclose(result(chunked, X), result(whole, X), rtol=0.02, atol=0.02)


def test_chunks_are_read_on_the_callers_thread():
    x, _ = clusters(100, columns=2)
    database = sqlite3.connect(":memory:")
    pd.DataFrame(x, columns=["a", "b"]).to_sql("rows", database, index=False)
    pca = lw.PCA().fit_chunks(lambda: pd.read_sql("select * from rows", database, chunksize=30))
    database.close()
    assert_allclose(pca.components_, lw.PCA().fit(x).components_)


@pytest.mark.parametrize("path", sorted(CRATE.glob("tests/data/format-*/*.safetensors")), ids=lambda path: path.stem)
def test_the_crates_files_open(path, tmp_path):
    estimator = lw.load(path)
    assert type(estimator).__name__.lower().startswith(path.stem.split("-")[0].replace("stack", "pretrainer"))
    estimator.save(tmp_path / "again")
    estimator.export_onnx(tmp_path / "graph")
    assert path.parent.name == "format-1" or (tmp_path / "again").read_bytes() == path.read_bytes()
    assert (tmp_path / "graph").stat().st_size > 100


X, Y = clusters(40)
FRAME = pd.DataFrame(X).add_prefix("c")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.Autoencoder().fit(np.where(X == X[7, 2], np.inf, X)), ValueError, "infinity .* row 7, column 2"),
        (lambda: lw.Pretrainer(allow_missing=False).fit(X * np.nan), ValueError, "`allow_missing=True`"),
        (lambda: lw.Autoencoder(optimizer="sgd", learning_rate=1e9).fit(X), ValueError, "diverged"),
        (lambda: lw.Autoencoder(dropout=2).fit(X), ValueError, "the dropout is 2, but must be"),
        (lambda: lw.Autoencoder(epochs=-1).fit(X), ValueError, "epochs is -1, but must be"),
        (lambda: lw.Autoencoder(noise="swap").fit(X), ValueError, "noise is 'swap', but must be a pair"),
        (lambda: lw.Autoencoder(n_jobs=0).fit(X), ValueError, "n_jobs is 0"),
        (lambda: lw.PCA(13).fit(X), ValueError, "13 components asked for"),
        (lambda: lw.PCA().fit(FRAME.assign(c3="text")), ValueError, '"c3" is a category'),
        (lambda: lw.Imputer().fit(FRAME.assign(c3=[1, "a"] * 20)), ValueError, '"c3" must hold values of one type'),
        (lambda: lw.Imputer().fit(FRAME.assign(c3=np.nan)), ValueError, '"c3".* no value'),
        (lambda: lw.Classifier().fit(X, ["cat"] * 40), ValueError, "one class, cat"),
        (lambda: lw.Classifier().fit(X, Y[1:]), ValueError, "inconsistent numbers"),
        (lambda: lw.Classifier().fit(X, Y, unlabelled=X[:, 1:]), ValueError, "11 features"),
        (lambda: lw.PCA().fit_chunks(iter([X])), TypeError, "read several times"),
        (lambda: lw.PCA().fit_chunks([]), ValueError, "at least 2 row"),
        (lambda: lw.PCA().fit_chunks(lambda: (X / (1 // n) for n in (1, 0))), ZeroDivisionError, "by zero"),
        (lambda: lw.Classifier().fit_chunks([X]), TypeError, r"tuple \(X, y\)"),
        (lambda: lw.load(CRATE / "absent"), FileNotFoundError, "cannot read"),
        (lambda: lw.load(CRATE / "README.md"), ValueError, "not a model file"),
        (lambda: lw.PCA.load(CRATE / "tests/data/format-1/stack.safetensors"), ValueError, "of type Stack"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_failed_fit_leaves_the_earlier_model():
    pca = lw.PCA(3).fit(FRAME)
    before = pca.transform(FRAME)
    with pytest.raises(ValueError):
        pca.fit(X[:, :2])
    assert_array_equal(pca.transform(FRAME), before)
