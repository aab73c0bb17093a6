- id: clusterctl-check
  name: clusterctl check
  description: Fails when a machine cannot be drained, or another rule of `clusterctl check` trips.
  language: python
  entry: clusterctl check
  # Overlays have an order, so the files come from clusterctl.toml or `args`, not from git.
  pass_filenames: false
  files: \.(ya?ml|json|toml)$
