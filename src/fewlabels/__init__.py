"""Choose the rows worth labelling, fit on them, predict the rest."""

from lazy_loader import attach_stub

__version__ = "0.3.0.dev0"

# The names of __init__.pyi load on first use, so that the command's help waits for no library.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
