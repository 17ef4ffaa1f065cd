"""`python -m sparkdl.job` is the `sparkdl` command, where no script is installed."""

import sys

from sparkdl.job.cli.main import main

sys.exit(main())
