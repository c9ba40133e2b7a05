"""What a Dask worker preloads (`--preload fitwell.worker`), so that its first task is quick.

This name is stable, wherever the solvers move.
"""

import fitwell.operations.pipeline
import fitwell.tables.datasets.dataset
import fitwell.tables.datasets.schedulers  # noqa: F401
