"""Runs a script as if some quantizers were absent. PEFT would ask for packages that they lack.

DeepSpeed is hidden too, since importing it prints to standard output.
"""

import runpy
import sys

sys.modules.update(deepspeed=None, gptqmodel=None, torchao=None)
sys.path.pop(0)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
