"""Run the benchmarks: ``python -m tests.benchmarks [name ...]``."""

import argparse

import matplotlib

from tests import data
from tests.benchmarks import accuracy, cluster, fits, interfaces, nist, real, waits

SECTIONS = [
    *(fits.regressor, fits.classifier, fits.maps),
    *(
        waits.auto,
        waits.default_classifier,
        waits.wide,
        waits.learned_l2,
        waits.tweedie,
        waits.robust,
        waits.uses,
    ),
    *(interfaces.inputs, interfaces.sparse_input, interfaces.solvers, interfaces.predictions),
    *(interfaces.pictures, interfaces.memory, cluster.persisted, cluster.beyond_memory),
    *(real.tables, real.series, accuracy.search),
    *((accuracy.held_out, nist.digits) if data.SHARED.is_dir() else ()),
]

if __name__ == "__main__":
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(sections)}; all by default")
    matplotlib.use("agg")
    for name in parser.parse_args().names or sections:
        sections[name]()
