"""Estimators and tests built on the commutator K W - W K, after De Castro, Espinasse and Rochet (2016).

Supports are (N, N) matrices that are nonzero where W may be. See docs/commutator.md.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
