"""Vector types and Numba kernels."""

from pathlib import Path

from recbench.store.cache import give_numba_a_folder

give_numba_a_folder(Path(__file__).with_name("__pycache__"))
