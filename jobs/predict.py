"""spark-submit jobs/predict.py CONF.toml DATA OUTPUT [--set KEY=VALUE] [--overwrite]"""

import sys

from sparkdl.job.command import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
