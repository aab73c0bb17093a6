# The fetch-work race again, but the fetched job is over before the schedd arrives. Keeping the
# id is no longer enough: the return to Owner destroys it, and a free slot refuses the claim.
#
#   clusterctl replay -f sample-clusters/race-short-job.yaml --compare  # exit 1
#   clusterctl replay -f sample-clusters/race-short-job.yaml --claim-policy restore
agents:
  - {id: slot1}
events:
  - {at: 0, do: advertise, agent: slot1}
  - {at: 1, do: fetch, agent: slot1}
  - {at: 2, do: match, agent: slot1, schedd: s1}
  - {at: 3, do: exit, agent: slot1}
  - {at: 4, do: request-claim, agent: slot1, schedd: s1}
