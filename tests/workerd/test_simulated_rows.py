"""The bad day is only as good as the simulator's count of rows."""

from bench.badday.calibration import compare
from bench.badday.storage import PESSIMISM

# The budget saves its counts at random points, and again after each eviction.
CHANCE, CHANCE_SHARE = 4, 0.05


def test_the_simulator_counts_about_as_many_rows_as_workerd_or_more(tmp_path):
    for step, (simulated, real) in compare(tmp_path).items():
        fewest = (1 - CHANCE_SHARE) * real.written - CHANCE
        assert fewest <= simulated.written <= 1.5 * real.written + 3 * CHANCE, step
        assert real.read / PESSIMISM <= simulated.read <= real.read * 4, step
