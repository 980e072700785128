"""The pictures show the right numbers and the user's words."""

import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skgd import DivergenceError, GDLinearRegressor, GDNonlinearLogisticClassifier, plot
from skgd.features import Cycles, Linear
from tests import data
from tests.search.test_tables import houses, target

WITH_DATA = plot.LossSurfaceDisplay, plot.FitDisplay, plot.TermDisplay
DISPLAYS = plot.LossCurveDisplay, plot.CoefPathDisplay, *WITH_DATA


@pytest.fixture(autouse=True)
def leaves_no_global_state():
    plt.close(plt.figure())
    before = dict(mpl.rcParams)
    yield
    plt.close("all")
    assert dict(mpl.rcParams) == before


def draw(display, model, X, y, **options):
    shown = display.from_estimator(model, *((X, y) if display in WITH_DATA else ()), **options)
    shown.figure_.draw_without_rendering()
    return shown


def texts(shown):
    return {text.get_text() for text in shown.figure_.findobj(mpl.text.Text)}


@pytest.mark.parametrize("display", DISPLAYS)
@pytest.mark.parametrize("case", ["regressor", "three classes", "pipeline", "search"])
def test_everything_fits_in_the_figure_and_no_legend_hides_data(display, case):
    X, y = data.classification(200, 3, n_classes=3 if case == "three classes" else 2)
    model = GDLinearRegressor() if case == "regressor" else GDNonlinearLogisticClassifier()
    if case == "pipeline":
        X = pd.DataFrame(X, columns=list("abc")).assign(colour=["red", "blue"] * 100)
        encode = make_column_transformer(
            (StandardScaler(), list("abc")), (OneHotEncoder(), ["colour"])
        )
        model = make_pipeline(encode, model)
    elif case == "search":
        X = pl.DataFrame(X, schema=list("abc"))
        model = GridSearchCV(
            make_pipeline(StandardScaler(), model), {"standardscaler__with_std": [True]}, cv=2
        )
    figure = draw(display, model.fit(X, y), X, y).figure_
    page = figure.bbox.padded(1)
    for ax in figure.axes:
        assert all(page.contains(*corner) for corner in ax.get_tightbbox().corners())
        assert not (ax.get_legend() and ax.get_legend().get_window_extent().overlaps(ax.bbox))


@pytest.mark.parametrize("display", DISPLAYS[1:])
def test_names_show_as_typed(display):
    X, y = data.classification(100, 2)
    names = ["_id", r"$\price{ in $"]
    X = pd.DataFrame(X, columns=names)
    model = make_pipeline(StandardScaler(), GDNonlinearLogisticClassifier("linear")).fit(X, y)
    shown = texts(draw(display, model, X, y))
    assert all(name in shown or f"coefficient of {name}" in shown for name in names)


def test_loss_curves_add_up_on_one_axis():
    X, y = data.classification()
    first = GDNonlinearLogisticClassifier("linear").fit(X, y, X_val=X[:50], y_val=y[:50])
    second = GDNonlinearLogisticClassifier("linear", solver="gd").fit(X, y)
    ax = plot.LossCurveDisplay.from_estimator(first, name="_a").ax_
    shown = plot.LossCurveDisplay.from_estimator(second, name="b", ax=ax)
    curves = first.loss_curve_, first.validation_loss_curve_, second.loss_curve_
    for line, curve in zip(ax.lines, curves, strict=True):
        assert_array_equal(line.get_ydata(), curve)
    assert_array_equal(shown.accuracy_ax_.lines[1].get_ydata(), second.accuracy_curve_)
    assert {"_a", "_a: validation loss", "b: accuracy"} <= texts(shown)
    assert len(shown.figure_.axes) == 2


@pytest.mark.parametrize("kind", ["contour", "3d"])
def test_the_surface_is_the_loss(kind):
    X, y = data.heights()
    model = GDLinearRegressor(solver="gd", tol=None, max_iter=2000).fit(X, y)
    shown = draw(plot.LossSurfaceDisplay, model, X, y, kind=kind)
    slopes, intercepts = (grid[..., None] for grid in np.meshgrid(shown.x, shown.y))
    assert_allclose(shown.loss, np.mean((slopes * X[:, 0] + intercepts - y) ** 2, axis=-1))
    assert_allclose(
        shown.paths[None][[0, -1], :2], [[0, 0], [model.coef_[0], model.intercept_]], atol=1e-9
    )


def test_a_sampled_surface_has_its_minimum_at_the_fit():
    X, y = data.classification(50_000, 2)
    model = GDNonlinearLogisticClassifier("linear").fit(X, y)
    limits = [(value - 0.01, value + 0.01) for value in model.coef_[0]]
    loss = draw(plot.LossSurfaceDisplay, model, X, y, limits=limits, resolution=5).loss
    assert loss.min() == loss[2, 2] == pytest.approx(model.loss_curve_[-1])


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, lambda d: d["t"].dt.tz_localize(None).to_numpy()[:, None]]
)
def test_dates_and_fast_waves(frame):
    times = pd.Series(pd.date_range("2015", periods=50_000, freq="h", tz="Europe/Paris"))
    X = frame({"t": times if frame in (pd.DataFrame, pl.DataFrame) else times.dt.tz_convert("UTC")})
    y = np.sin(2 * np.pi * np.arange(50_000) / 24)
    model = GDLinearRegressor(Linear() + Cycles(1)).fit(X, y)
    shown = draw(plot.FitDisplay, model, X, y)
    assert "2018" in texts(shown)
    close_up = shown.detail_ax_.lines
    assert 200 < len(close_up[0].get_xdata()) < 600
    assert_allclose(close_up[0].get_ydata(), close_up[1].get_ydata(), atol=1e-6)
    day = draw(plot.TermDisplay, model, X, y)
    points, curve = day.ax_.lines
    assert_allclose(np.interp(points.get_xdata(), *curve.get_data()), points.get_ydata(), atol=0.02)
    assert {"day", "12"} <= texts(day)


def picture(shown):
    shown.figure_.canvas.draw()
    return np.array(shown.figure_.canvas.buffer_rgba())


@pytest.mark.parametrize("display", [plot.FitDisplay, plot.TermDisplay])
@pytest.mark.parametrize("n_rows", [1500, 25_000])
def test_no_picture_depends_on_the_order_of_rows(display, n_rows):
    X, score = houses(n_rows)
    y = target(GDNonlinearLogisticClassifier, score)
    model = GDNonlinearLogisticClassifier("auto").fit(X, y)
    assert_array_equal(
        *(
            picture(display.from_estimator(model, X[way], y[way]))
            for way in (slice(None), slice(None, None, -1))
        )
    )


def test_a_table_shows_its_curve_levels_gap_and_pair():
    X, score = houses()
    y = target(GDLinearRegressor, score)
    shown = draw(plot.TermDisplay, GDLinearRegressor("auto").fit(X, y), X, y)
    assert [panel.title for panel in shown.panels[:4]] == ["area", "floor", "town", "age × town"]
    area, floor, town, _ = shown.panels[:4]
    assert np.std((area.values - np.log(area.x))[5:]) < 0.15 and area.errors.min() > 0
    assert floor.missing[0] == pytest.approx(2 * 0.85, abs=0.1)
    assert (town.labels[0], town.labels[-1]) == ("Derry", "Ayr")
    assert_allclose(town.values[[0, -1]], [1, -1], atol=0.1)


@pytest.mark.parametrize("zone", [None, "dateutil/Asia/Tokyo"])
def test_a_series_marks_the_end_of_training_and_leaves_gaps_empty(zone):
    days = pd.date_range("2020", periods=400, tz=zone).delete(slice(100, 200))
    X, y = (
        pd.DataFrame({"day": days if zone else days.date}),
        days.day_of_week + data.noise(0, 300, 0),
    )
    model = GDLinearRegressor("auto").fit(X[:250], y[:250])
    shown = draw(plot.FitDisplay, model, X, y, columns=np.int64(0))
    _, fit, end = shown.ax_.lines
    assert np.isnan(fit.get_ydata()).sum() == 1
    assert mpl.dates.num2date(end.get_xdata()[0]).timestamp() == pytest.approx(
        days[249].timestamp(), abs=1
    )
    assert "90% interval" in texts(shown)
    assert "Wed" in texts(draw(plot.TermDisplay, model, X, y))


@pytest.mark.parametrize("display", [plot.FitDisplay, plot.TermDisplay])
def test_a_pipeline_that_encodes_whole_numbers(display):
    X = pd.DataFrame({"grade": np.arange(120) % 5 * 2, "x": data.noise(0, 120, 0)})
    encode = make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough")
    y = 9 * (X.grade == 4) + X.x
    assert "grade" in texts(
        draw(display, make_pipeline(encode, GDLinearRegressor()).fit(X, y), X, y)
    )


@pytest.mark.parametrize("alpha", [0.0041, 1e200])
def test_a_divergence_can_be_drawn(alpha):
    X, y = data.heights()
    model = GDLinearRegressor(solver="gd", alpha=alpha)
    with pytest.raises(DivergenceError) as caught:
        model.fit(X, y)
    run = caught.value.estimator
    assert run.stop_reason_ == "diverged" and not hasattr(model, "coef_")
    assert np.isfinite(run.loss_curve_).all() and run.path_steps_[-1] == run.n_iter_
    assert_array_equal(
        draw(plot.LossCurveDisplay, run, X, y).ax_.lines[0].get_ydata(), run.loss_curve_
    )


@pytest.mark.parametrize("alpha", [0.005, 0.1, 1e300])
def test_pictures_of_a_divergence_show_how_it_began(alpha):
    X, y = data.heights()
    with pytest.raises(DivergenceError) as caught:
        GDLinearRegressor(solver="gd", alpha=alpha).fit(X, y)
    run = caught.value.estimator
    surface = draw(plot.LossSurfaceDisplay, run, X, y)
    assert np.abs([surface.x, surface.y]).max() < 100
    fit = draw(plot.FitDisplay, run, X, y).ax_
    assert np.ptp(fit.get_ylim()) < 20 * y.max()
    assert "diverged" in fit.get_title("left")
    if alpha < 1:
        assert draw(plot.CoefPathDisplay, run, X, y).ax_.get_yscale() == "symlog"


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_paths_include_an_intercept_that_was_fitted(fit_intercept):
    X, y = data.heights()
    model = GDLinearRegressor(fit_intercept=fit_intercept).fit(X, y)
    labels = [line.get_label() for line in draw(plot.CoefPathDisplay, model, X, y).ax_.lines]
    assert labels == ["intercept"] * fit_intercept + ["x0"]


def test_with_batches_the_axis_counts_epochs():
    X, y = data.regression()
    batched = GDLinearRegressor(batch_size=50, random_state=0).fit(X, y)
    assert draw(plot.CoefPathDisplay, batched, X, y).ax_.get_xlabel() == "epoch"
    ax = draw(plot.LossCurveDisplay, batched, X, y).ax_
    assert ax.get_xlabel() == "epoch"
    plot.LossCurveDisplay.from_estimator(GDLinearRegressor().fit(X, y), ax=ax)
    assert ax.get_xlabel() == "step or epoch"


def test_a_default_history_begins_at_the_model_that_ignores_x():
    X, y, _ = data.planted(0)
    model = GDNonlinearLogisticClassifier().fit(X, y)
    assert not model.coef_path_[0].any()
    assert model.loss_curve_[0] == pytest.approx(log_loss(y, np.full(len(y), y.mean())))
    assert model.accuracy_curve_[0] == pytest.approx(max(y.mean(), 1 - y.mean()))


def test_a_race_on_equal_axes(tmp_path):
    X, y = data.regression(100, 2)
    fits = {
        name: GDLinearRegressor(solver=name, tol=None, max_iter=n).fit(X, y)
        for name, n in (("gd", 30), ("adam", 9))
    }
    film = plot.DescentAnimation.from_estimator(fits, X, y, n_frames=3)
    film.save(tmp_path / "race.gif")
    assert film.figure_.get_suptitle().startswith(
        f"step 30, gd {fits['gd'].loss_curve_[-1]:.5g}, adam"
    )
    assert film.figure_.axes[0].get_aspect() == 1


def test_the_boundary_is_where_the_score_is_zero():
    X, y, _ = data.planted(0)
    model = GDNonlinearLogisticClassifier().fit(X, y)
    boundary = draw(plot.FitDisplay, model, X, y).ax_.collections[0].get_paths()[0].vertices
    assert np.abs(model.decision_function(boundary)).max() < 0.1


def test_more_columns_are_held_at_their_median_and_it_says_so():
    X = data.correlated(201, 3)[0]
    y = X @ [1, 10, 2]
    shown = draw(plot.FitDisplay, GDLinearRegressor().fit(X, y), X, y)
    x, curve = shown.ax_.lines[-1].get_data()
    assert_allclose(curve, 10 * x + np.median(X, axis=0) @ [1, 0, 2])
    assert shown.ax_.get_xlabel() == "x1"
    assert "median" in shown.ax_.get_title("left")


def test_the_animation_saves_as_a_gif(tmp_path):
    X, y, _ = data.planted(0, 200)
    model = GDNonlinearLogisticClassifier(solver="gd", tol=None, max_iter=50).fit(X, y)
    plot.DescentAnimation.from_estimator(model, X, y, n_frames=4).save(tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as gif:
        assert (gif.format, gif.n_frames) == ("GIF", 4)


def test_refusals():
    X, y = data.regression()
    with pytest.raises(ValueError, match="got Ridge"):
        plot.LossCurveDisplay.from_estimator(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="parameters must be two of"):
        draw(plot.LossSurfaceDisplay, GDLinearRegressor().fit(X, y), X, y, parameters=["x0", "z"])


def test_importing_loads_neither_pyplot_nor_dask():
    code = "import sys, skgd.plot; print({'matplotlib.pyplot', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_notebook(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    cells = [
        "from skgd import *; from skgd import plot\nX, y = [[0], [1], [2], [3]], [1, 3, 4, 8]\n"
        "model = GDLinearRegressor(verbose=True).fit(X, y); model",
        "plot.FitDisplay.from_estimator(model, X, y);",
        "plot.DescentAnimation.from_estimator(model, X, y)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    fit, picture, film = (
        cell.outputs for cell in NotebookClient(notebook, timeout=120).execute().cells
    )
    assert "step 1, loss" in "".join(output.text for output in fit[:-1])
    assert all(output.name == "stdout" for output in fit[:-1])
    assert "GDLinearRegressor" in fit[-1].data["text/html"]
    assert "image/png" in picture[0].data
    assert ["new Animation" in output.data["text/html"] for output in film] == [True]


def test_plot_is_imported_on_first_use():
    code = "import sys, skgd; assert 'skgd.plot' not in sys.modules; print(skgd.plot.FitDisplay)"
    assert "FitDisplay" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("display", [plot.TermDisplay, plot.FitDisplay])
@pytest.mark.parametrize("n_open", [1, 200])
def test_dates_that_stand_for_no_end_are_left_out(display, n_open):
    ends = pd.Series(pd.date_range("2020", periods=500, unit="s"))
    X = pd.DataFrame({"end": ends.mask(ends.index < n_open, pd.Timestamp("9999-12-31"))})
    y = np.arange(500) / 100 + data.noise(0, 500, 0)
    shown = draw(display, GDLinearRegressor("auto").fit(X, y), X, y)
    assert f"without {n_open} rows" in " ".join(texts(shown)).replace("\n", " ")
