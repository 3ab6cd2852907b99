# The only layer that the truth adds to a mutant, apart from the names of the hub's and the proxy's
# images. It lets the chart run on a kind cluster that has no registry and no load balancer.
hub:
  db: {type: sqlite-memory}
  # Mutants share a hub, so their failed spawns must not make it exit.
  consecutiveFailureLimit: 0
  config:
    JupyterHub: {authenticator_class: dummy}
    Authenticator: {allow_all: true}
proxy:
  service: {type: ClusterIP}
prePuller:
  hook: {enabled: false}
  continuous: {enabled: false}
scheduling:
  userScheduler: {enabled: false}
  userPlaceholder: {enabled: false}
singleuser:
  cloudMetadata: {blockWithIptables: false}
