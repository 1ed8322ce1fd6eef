"""`python -m npu` is the command `npu`."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
