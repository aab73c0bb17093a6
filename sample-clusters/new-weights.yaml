# An overlay for teams.yaml: who gains and who loses if research gets three times
# the weight? A later file changes the records of an earlier one, by id.
#
#   clusterctl allocate -f sample-clusters/teams.yaml -f sample-clusters/new-weights.yaml --compare
roles:
  - {id: research, weight: 3}
