"""
Real series
===========

Weekly CO₂ at Mauna Loa, measured by C. D. Keeling and T. P. Whorf, and yearly sunspot numbers,
both as statsmodels ships them.
"""

from statsmodels.datasets import co2, sunspots

from skgd import GDLinearRegressor, plot
from skgd.features import Cycles, Linear

weeks = co2.load_pandas().data.dropna().reset_index(names="date")
X, y = weeks[["date"]], weeks["co2"]

# %%
# ``"auto"`` finds the trend and the shape of the year. Periods of dates are in days.
past = X["date"] < "1994"
model = GDLinearRegressor("auto").fit(X[past], y[past])
for cycle in model.cycles_:
    print(f"{cycle.period:.2f} days, a swing of {cycle.swing:.1f} ppm, highest in {cycle.peak:%B}")

# %%
# It was fitted up to 1993, so the last eight years are a forecast, and its interval widens.
plot.FitDisplay.from_estimator(model, X, y)
plot.TermDisplay.from_estimator(model, X[past], y[past])

# %%
# Asking for a number of cycles gives a short formula.
spots = sunspots.load_pandas().data
X, y = spots[["YEAR"]], spots["SUNACTIVITY"]
model = GDLinearRegressor(Linear() + Cycles(n_cycles=4)).fit(X, y)
print(model.formula())
plot.FitDisplay.from_estimator(model, X, y)
