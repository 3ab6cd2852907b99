"""A kind cluster with a CPU node and a node of simulated GPUs."""
