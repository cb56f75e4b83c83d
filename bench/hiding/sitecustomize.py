"""Hides the packages in HIDDEN from a new process. PennyLane loads them wherever it finds them."""

import os
import sys

sys.modules.update(dict.fromkeys(os.environ["HIDDEN"].split()))
