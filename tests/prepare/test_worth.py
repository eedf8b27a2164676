"""What dependent rows are worth."""

import numpy as np
from scipy.signal import butter, sosfiltfilt

from undergraph.prepare.worth import transient_inflation


def test_a_filters_transients_count_against_the_rows():
    rng, band = np.random.default_rng(0), butter(5, [0.015, 0.15], "bandpass", output="sos")
    signals = [sosfiltfilt(band, rng.standard_normal((24, 1200))) for _ in range(10)]
    assert np.mean([transient_inflation(signal) for signal in signals]) > 1.5
    assert np.mean([transient_inflation(signal[:, 200:-200]) for signal in signals]) < 1.05
