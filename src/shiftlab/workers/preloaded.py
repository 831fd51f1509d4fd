"""The clean process imports this once, and a notebook's workers are then forked from it.

Libraries leave no garbage, so the collector need not look through them, here or in a worker.
"""

import gc

from shiftlab.workers.forking import preload

gc.disable()
preload()
gc.freeze()
gc.enable()
