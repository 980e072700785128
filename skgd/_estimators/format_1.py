"""Open the pickles of skgd 0.1 and 0.2.

They hold the public attributes, three private dicts, and a feature map that carries its own fitted
state. Nothing else in skgd knows of that.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from skgd._data import Moments
from skgd._fitting import Fit, History, Memory
from skgd._model import Design, Model, Outputs
from skgd._objective import QuadraticSummary
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._types import Array
from skgd.features import Cycles, Joined, Linear, Quadratic
from skgd.features.basis import Basis
from skgd.features.custom import CustomBasis
from skgd.features.cycles import CycleBasis
from skgd.features.polynomial import LinearBasis, QuadraticBasis
from skgd.features.shapes import Shape
from skgd.features.sums import Sum
from skgd.features.text import Line, number
from skgd.features.waves import WAVE, SingleWave, SingleWaveBasis
from skgd.losses import SquaredError
from skgd.losses.log_loss import log_loss
from skgd.solvers.solver import Checkpoint

PRIVATE = "_model _memory _stepping _time_columns _flat _n_targets _class_factors"
PUBLIC = (
    "coef_ intercept_ map_params_ feature_map_ cycles_ feature_importances_ l2_ n_features_in_ "
    "feature_names_in_ loss_curve_ accuracy_curve_ validation_loss_curve_ coef_path_ "
    "intercept_path_ map_params_path_ path_steps_ n_iter_ stop_reason_ alpha_ classes_"
)


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of an estimator in the current format."""
    steps, memory = old["_stepping"], old["_memory"]
    value = steps["loss"] if steps["automatic"] else None
    saved = Checkpoint(
        steps["n_steps"], steps["alpha"], steps["seed"], steps["rule"], steps["state"], value
    )
    summary = QuadraticSummary(*memory["past"].values()) if memory["past"] else memory["root"]
    fit = Fit(_model(old), _history(old), saved, Memory(summary, approximate=True))
    gone = f"{PRIVATE} {PUBLIC}".split()
    return {name: value for name, value in old.items() if name not in gone} | {"_fit": fit}


def _model(old: dict[str, Any]) -> Model:
    stored, names = old["_model"], old.get("feature_names_in_")
    labels = None if names is None else tuple(names)
    if "classes_" in old:
        outputs = Outputs(classes=old["classes_"], class_weights=old["_class_factors"])
    else:
        outputs = Outputs(old["_n_targets"], old["_flat"])
    return Model(
        Schema(
            old["n_features_in_"], labels, bool(labels), old["_time_columns"], knows_durations=False
        ),
        _settings(old["feature_map_"]),
        Design(Sum.of([_basis(old["feature_map_"])]), stored["shift"], stored["origin"]),
        stored["theta"],
        SquaredError() if outputs.classes is None else log_loss(len(outputs.classes)),
        outputs,
        Penalty(old["l2_"], old["l1"], old["standardize"]),
        stored["fit_intercept"],
        Moments(**old["_memory"]["moments"]),
        old["feature_importances_"],
        old["_memory"]["count"],
    )


def _history(old: dict[str, Any]) -> History:
    n_rows, n_outputs = len(old["path_steps_"]), np.size(old["intercept_"])
    coef = old["coef_path_"].reshape(n_rows, n_outputs, old["coef_"].shape[-1])
    weights = np.concatenate([old["intercept_path_"].reshape(n_rows, n_outputs, 1), coef], axis=2)
    return History(
        old["loss_curve_"],
        old.get("accuracy_curve_"),
        old.get("validation_loss_curve_"),
        np.hstack([weights.reshape(n_rows, -1), old["map_params_path_"]]),
        old["path_steps_"],
        old["stop_reason_"],
    )


def _settings(fitted: Any) -> Any:
    """A user's map keeps what it has stored on itself."""
    if isinstance(fitted, Joined):
        return Joined(list(map(_settings, fitted.parts)))
    return clone(fitted) if type(fitted).__module__.startswith("skgd.") else fitted


def _basis(old: Any) -> Basis:
    own = vars(old)
    if isinstance(old, Joined):
        return Sum.of(map(_basis, old.parts))
    columns: Array = own["columns_"]
    if isinstance(old, Linear):
        return LinearBasis(columns, old.columns is None)
    if isinstance(old, Quadratic):
        arrays = (own[name] for name in ("pairs_", "centre_", "shift_", "deviation_"))
        bounds = np.array([own["low_"], own["high_"]]) if old.select else None
        linear = LinearBasis(columns, old.columns is None)
        return QuadraticBasis(linear, *arrays, bounds=bounds, interactions=old.interactions)  # type: ignore[misc]
    if not isinstance(old, SingleWave | Cycles):
        return CustomBasis(old, columns)
    waves = np.zeros(len(own["wave_columns_"]), WAVE)
    waves["column"], waves["frequency"] = (
        own["wave_columns_"],
        own.get("frequencies_", own.get("params_")),
    )
    waves["parent"], waves["order"], waves["learned"] = (
        np.arange(len(waves)),
        1,
        own.get("learned_", True),
    )
    waves["slowest"] = np.pi / own["span_"]
    for name in ("origin", "middle", "span", "fastest"):
        waves[name] = own[f"{name}_"]
    if isinstance(old, SingleWave):
        return SingleWaveBasis(waves, old.function, np.zeros(len(waves), bool))
    n_given = own["n_given_"]
    return DriftingCycles(waves, n_given, columns, len(waves) - n_given, drift=own["drift_"])


@dataclass(frozen=True, eq=False)
class DriftingCycles(CycleBasis, tag="drifting cycles"):
    """Cycles among which some waves only follow drift, and so do not repeat beyond the data.

    Drift of under four cycles per span stays at its last level. Faster drift ends a quarter of its
    period beyond the data.
    """

    drift: Array = field(kw_only=True)

    def _ends(self) -> tuple[Array, Array]:
        """Return how far from the middle each wave is held at its level, and where it ends."""
        frequency, half = self.waves["frequency"], self.waves["span"] / 2
        slow = frequency * half < 4 * np.pi
        lasts = np.where(self.drift & ~slow, half + np.pi / 2 / frequency, np.inf)
        return np.where(self.drift & slow, half, np.inf), lasts

    def pairs(self, from_middle: Array, frequencies: Array) -> Array:
        held, lasts = self._ends()
        return super().pairs(from_middle.clip(-held, held), frequencies) * (
            np.abs(from_middle) <= lasts
        )

    def shapes(self, raw_coef: Array) -> list[Shape]:
        periods = 2 * np.pi / np.abs(self.waves["frequency"][self.drift])
        return [shape for shape in super().shapes(raw_coef) if shape.period not in periods]

    def line(self, j: int, phasor: complex, name: str, digits: int) -> Line:
        wave, (held, lasts) = self.waves[j], (ends[j] for ends in self._ends())
        half, far = min(held, lasts), abs(wave["middle"]) / wave["span"]
        low, high = (number(wave["middle"] + way, digits, far) for way in (-half, half))
        line = super().line(
            j, phasor, f"clip({name}, {low}, {high})" if held < np.inf else name, digits
        )
        ends = f"*({name} >= {low})*({name} <= {high})" if lasts < np.inf else ""
        return Line(line.coefficient, line.text + ends, "drift" if self.drift[j] else "")
