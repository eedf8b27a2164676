"""``python -m undergraph``."""

import sys

from undergraph.cli import main

if __name__ == "__main__":
    sys.exit(main())
