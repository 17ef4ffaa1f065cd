"""spark-submit jobs/evaluate.py CONF.toml [DATA] [--set KEY=VALUE]"""

import sys

from sparkdl.job.command import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
