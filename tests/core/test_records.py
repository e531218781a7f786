import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tunekit.core.params import Param
from tunekit.distributions import IntDistribution


def test_param_interning_is_thread_safe():
    def create_params(_):
        barrier.wait()
        return [Param(f"concurrent {i}", IntDistribution(0, 9)) for i in range(20_000)]

    barrier, interval = Barrier(4), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(create_params, range(4))
    finally:
        sys.setswitchinterval(interval)
    assert all(params == first for params in others)
