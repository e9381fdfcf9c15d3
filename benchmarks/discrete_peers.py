"""Times PGMax on one saved pairwise workload, in the peers' environment. Run by discrete.py.

Usage: python discrete_peers.py WORKLOAD.npz RESULT.npz
"""

import sys

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup
from timing import best_time

ITERATIONS = 10


def main(workload, result):
    work = dict(np.load(workload))
    sites = vgroup.NDVarArray(num_states=work["unary"].shape[1], shape=work["unary"].shape[:1])
    graph, names = fgraph.FactorGraph(variable_groups=sites), sites[:]
    scopes = [[names[i], names[j]] for i, j in work["edges"].tolist()]
    graph.add_factors(fgroup.PairwiseFactorGroup(scopes, log_potential_matrix=work["table"]))
    bp = infer.build_inferer(graph.bp_state, backend="bp")
    run = jax.jit(bp.run, static_argnames=("num_iters", "damping", "temperature"))
    start = bp.init(evidence_updates={sites: work["unary"]})

    def sweep():
        arrays = run(start, num_iters=ITERATIONS, damping=0.0, temperature=1.0)
        return jax.block_until_ready(arrays)

    marginals = infer.get_marginals(bp.get_beliefs(sweep()))[sites]
    seconds = best_time(sweep, 1.0) / ITERATIONS
    np.savez(result, seconds=seconds, iterations=ITERATIONS, marginals=marginals)


if __name__ == "__main__":
    main(*sys.argv[1:])
