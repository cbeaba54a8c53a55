"""Frames to audits, with a local model or a served one. Only the local one needs torch."""

import logging
import os

# On some processors, importing bitsandbytes fetches native code from the hub and runs it, unpinned and unasked.
# Pointed at nothing, it uses the code that it ships with, and its complaint about that is no news to a user.
os.environ.setdefault("LOCAL_KERNELS", f"kernels-community/quantization-bitsandbytes={os.devnull}")
logging.getLogger("bitsandbytes.backends.cpu.ops").addFilter(lambda record: "kernels-community" not in str(record.msg))
