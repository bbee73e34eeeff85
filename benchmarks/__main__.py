"""Every speed ratio from one run, on one thread: ``python -m benchmarks [DATA_FOLDER]``."""

import sys

from threadpoolctl import threadpool_limits

from benchmarks import peers, r_overhead, solver, speed

with threadpool_limits(1):
    solver.main(*sys.argv[1:])
    speed.main()
    peers.main()
    r_overhead.main()
