"""
Finding cycles
==============

Weekly CO₂ at Mauna Loa, measured by C. D. Keeling and T. P. Whorf, and yearly sunspot numbers,
both as statsmodels ships them.
"""

from statsmodels.datasets import co2, sunspots

from skgd import GDLinearRegressor, plot
from skgd.features import Cycles, Linear

weeks = co2.load_pandas().data.dropna().reset_index(names="date")
X, y = weeks[["date"]], weeks["co2"]

# %%
# ``"auto"`` finds the year and its harmonics. Periods of dates are in days.
past = X["date"] < "1994"
model = GDLinearRegressor("auto").fit(X[past], y[past])
for cycle in model.cycles_:
    print(f"{cycle.period:7.2f} days, {cycle.amplitude:.2f} ppm")

# %%
# It was fitted up to 1993, so the last eight years are a forecast.
plot.FitDisplay.from_estimator(model, X, y)
plot.TermDisplay.from_estimator(model, X[past], y[past], n_cycles=2)

# %%
# Asking for a number of cycles gives a short formula.
spots = sunspots.load_pandas().data
X, y = spots[["YEAR"]], spots["SUNACTIVITY"]
model = GDLinearRegressor(Linear() + Cycles(n_cycles=4)).fit(X, y)
print(model.formula())
plot.FitDisplay.from_estimator(model, X, y)
