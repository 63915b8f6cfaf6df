"""peft_merge.py BASE ADAPTER OUT DTYPE: loads, merges and saves, and prints the seconds it took.

It imports first, says "ready", and then does the job once for each line of its input.
"""

import sys
import time

from peft import PeftModel
from transformers import LlamaForCausalLM

base, adapter, out, dtype = sys.argv[1:]
print("ready", flush=True)
for _ in sys.stdin:
    start = time.perf_counter()
    model = LlamaForCausalLM.from_pretrained(base, dtype=dtype)
    model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    model.save_pretrained(out)
    seconds = time.perf_counter() - start
    del model
    print(seconds, flush=True)
