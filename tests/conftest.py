import os

from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests' tensors are small, and their workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The same examples in every run, however busy the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
