"""The script that `submit` hands to spark-submit, where there may be no checkout with jobs/."""

import sys

from sparkdl.job.command import main

sys.exit(main(sys.argv[1:]))
