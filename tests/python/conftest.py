"""JAX is started with one CPU device, as it is for a user who has set nothing up."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.pop("XLA_FLAGS", None)
