"""A lattice in slabs, one for each MPI process. docs/gpu-and-mpi.md describes it."""
