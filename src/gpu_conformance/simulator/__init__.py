"""A GPU that Kubernetes can allocate and frameworks can find, but that cannot compute."""
