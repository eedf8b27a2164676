"""A test of two residuals that assumes neither normal tails nor additive effects: permutation within strata."""

import math

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel

ROWS_PER_STRATUM = 10
"""Each stratum costs one row's worth of evidence, so at most a tenth is lost."""


@kernel
def stratify(strata: Ints, classes: Ints, given: Ints) -> Ints:
    """Split `strata` by the classes of the `given` nodes, which come most important first. -1 leaves a row out.

    Rows where such a node is empty are left out. After the first node, one is passed over if it would
    make the strata too small, or lose half of the rows.
    """
    n_strata, least = strata.max() + 1, 0
    for node in given:
        own = classes[node]
        n_classes = own.max() + 1
        number = np.full(n_strata * n_classes, -1, np.int32)
        finer, count, kept = np.full_like(strata, -1), 0, 0
        for row in range(len(strata)):
            if strata[row] >= 0 and own[row] >= 0:
                cell = strata[row] * n_classes + own[row]
                if number[cell] < 0:
                    number[cell], count = count, count + 1
                finer[row], kept = number[cell], kept + 1
        if node == given[0]:
            strata, n_strata, least = finer, count, kept // 2
        elif kept >= max(count * ROWS_PER_STRATUM, least):
            strata, n_strata = finer, count
    return strata


@kernel
def permutation_square(first: Floats, second: Floats, strata: Ints) -> float:
    """The squared z-score of sum(first * second), against permutations of one of them within each stratum.

    Mean and variance are exact (Mantel, 1963). The tail is that of a Poisson count, with jumps c (in deviations)
    that match the larger of the third and fourth cumulants: z^2 becomes 2 h(c z) / c^2, with
    h(x) = (1 + x) log(1 + x) - x (Bennett, 1962). For two rare events that is the likelihood ratio,
    so a chance coincidence counts for little. For normal columns c is 0.
    """
    sums = np.zeros((strata.max() + 1, 3))
    for row, stratum in enumerate(strata):
        if stratum >= 0:
            sums[stratum, 0] += 1
            sums[stratum, 1] += first[row]
            sums[stratum, 2] += second[row]
    for own in sums:
        own[1] /= max(own[0], 1)
        own[2] /= max(own[0], 1)
    powers, product = np.zeros((len(sums), 6)), 0.0
    for row, stratum in enumerate(strata):
        if stratum >= 0:
            u, v = first[row] - sums[stratum, 1], second[row] - sums[stratum, 2]
            product += u * v
            powers[stratum, 0] += u * u
            powers[stratum, 1] += v * v
            powers[stratum, 2] += u * u * u
            powers[stratum, 3] += v * v * v
            powers[stratum, 4] += u * u * u * u
            powers[stratum, 5] += v * v * v * v
    variance, third, fourth = 1e-300, 0.0, 0.0
    for stratum in range(len(sums)):
        n, (u2, v2, u3, v3, u4, v4) = sums[stratum, 0], powers[stratum]
        if n > 1:
            variance += u2 * v2 / (n - 1)
            third += u3 * v3 / n
            fourth += max(u4 - 3 * u2 * u2 / n, 0.0) * max(v4 - 3 * v2 * v2 / n, 0.0) / n
    if product <= 0 or variance < 1e-14 / len(strata):
        return 0.0
    z = product / math.sqrt(variance)
    x = z * max(third / variance / math.sqrt(variance), math.sqrt(fourth) / variance, 1e-5)
    return 2 * ((1 + x) * math.log1p(x) - x) * (z / x) ** 2


def serial_inflation(first: Floats, second: Floats) -> float:
    """How much serial dependence raises the variance of sum(first * second), for two series of length 1.

    It is the sum over all lags of the product of their autocorrelations (Bartlett, 1935), here by Parseval's identity.
    """
    spectra = np.abs(np.fft.fft([first, second], 2 * len(first))) ** 2
    return max(float(np.mean(spectra[0] * spectra[1])), 1.0)
