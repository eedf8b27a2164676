"""The sizes at which one engine hands over to another. They bound time and memory, and never pick the model."""

TINY_NODES = 20
"""Below this the dense search scores every pair exactly, and can afford several starts."""
SMALL_NODES = 40
"""Up to this the exact likelihood finishes every Markov fit, and fits factors together with the graph."""
ALL_PAIRS_NODES = 128
"""Up to this the Markov search scores all pairs; above, only those that a screen finds."""
UNAIDED_NODES = 150
"""Up to this the likelihood finds a filter by itself; above, whitening gives it a start."""
DENSE_NODES = 400
"""Up to this a model's covariance is formed and decomposed; above, whitening gives the answer for a filter."""
MATRIX_NODES = 1200
"""Up to this the correlation matrix is formed; above, correlations are dot products of the standardised columns."""
SAMPLED_NODES = 2000
"""Among twice as many columns or more, a sample of so many shows whether there are common factors."""
DENSE_EDGES = 1400
"""A step of the exact likelihood costs the cube of the edges, so it takes no more than these."""
NUMBERS_AT_ONCE = 200
"""Up to this many numeric columns join the nominal ones in one block search; more are taken in turns."""
