"""libCacheSim's eviction algorithms as policies. Each node runs its own cache.

pip install libcachesim
cd examples
edgefed compare iot --policies formula,libcachesim_policy:Cache --sweep agent.algorithm=ARC,Sieve
"""

import libcachesim
import numpy as np

import edgefed


class Cache(edgefed.Policy):
    class Options(edgefed.Settings):
        algorithm: str = "ARC"  # the name of a class in libcachesim

    def __init__(self, site: edgefed.Site) -> None:
        super().__init__(site)
        algorithm = getattr(libcachesim, self.options.algorithm)
        self.caches = [algorithm(site.cache_bits, hashpower=12) for _ in range(site.replicas)]

    def act(self, view: edgefed.View) -> edgefed.Action:
        sizes = self.site.catalogue.result_bits[view.task].tolist()
        requests = [
            libcachesim.Request(obj_id=task + 1, obj_size=size)
            for task, size in zip(view.task.tolist(), sizes, strict=True)
        ]
        caches = [self.caches[replica] for replica in view.replica]
        for row in np.argsort(view.last_arrival):
            if view.requests[row]:
                caches[row].get(requests[row])
        held = [
            cache.find(request, update_cache=False) is not None
            for cache, request in zip(caches, requests, strict=True)
        ]
        scores = np.where(held, 1.0, -np.inf)
        return edgefed.Action(scores, offload=edgefed.estimated_split(self.site, view))
