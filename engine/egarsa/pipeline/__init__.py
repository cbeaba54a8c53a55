"""The Python API. Start with `plan` and `audit`; the other functions work on the results file that they write.

Each name is imported when it is first used, so that a review does not wait for GDAL. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
