import argparse
import sys
from pathlib import Path

from sparkdl.job import demo
from sparkdl.job.command import exit_code

parser = argparse.ArgumentParser(prog="python -m sparkdl.job.demo", description=demo.__doc__)
parser.add_argument("--output", type=Path, default=Path("runs/demo"), help="default: runs/demo")
parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
options = parser.parse_args()
sys.exit(exit_code(lambda: demo.run(options.output, options.data)))
