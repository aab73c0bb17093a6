# HTCondor's fetch-work race. The slot advertises claim id #1, then fetches work of its own,
# which destroys that id. The schedd that was matched with #1 is refused.
#
#   clusterctl replay -f sample-clusters/race.yaml  # exit 1
#   clusterctl replay -f sample-clusters/race.yaml --claim-policy keep
#   clusterctl replay -f sample-clusters/race.yaml --explore --claim-policy restore
agents:
  - {id: slot1}
events:
  - {at: 0, do: advertise, agent: slot1}
  - {at: 1, do: fetch, agent: slot1}
  - {at: 2, do: match, agent: slot1, schedd: s1}
  - {at: 3, do: request-claim, agent: slot1, schedd: s1}
  - {at: 10, do: exit, agent: slot1}
