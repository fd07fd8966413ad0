import sys

from casel.cli.main import main

sys.exit(main())
