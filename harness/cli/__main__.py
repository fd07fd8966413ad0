import sys

from casel.harness.cli.main import main

sys.exit(main())
