import os

import jax

# For the worker processes, which already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_disable_most_optimizations", True)  # the tests spend most of their time compiling
