import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests' tensors are small, and their workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
