"""spark-submit jobs/train.py CONF.toml [--set KEY=VALUE] [--overwrite]"""

import sys

from sparkdl.job.command import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
