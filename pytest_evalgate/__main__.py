import sys

from pytest_evalgate.cli import main

sys.exit(main())
