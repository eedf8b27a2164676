"""Find the graph behind data: the direct links among a table's columns, and how sure each is."""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
