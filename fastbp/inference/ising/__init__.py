"""BP and mean field on Ising models: from a model to sweeps, and from sweeps to beliefs."""
