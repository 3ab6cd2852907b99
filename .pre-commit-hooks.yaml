- id: gpu-conformance-lint
  name: gpu-conformance lint
  description: Find the mistakes in a JupyterHub's GPU profiles that its z2jh values show
  entry: gpu-conformance lint
  language: python
  # pre-commit would pass only the changed files, in its own order, but values are layers.
  # They come from gpu-conformance.toml, or from `args`.
  pass_filenames: false
  files: (\.ya?ml|\.json|(^|/)gpu-conformance\.toml)$
