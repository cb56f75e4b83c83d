"""``python -m hqnn_forge`` is the ``hqnn-forge`` command."""

import sys

from hqnn_forge.cli import main

if __name__ == "__main__":
    sys.exit(main())
