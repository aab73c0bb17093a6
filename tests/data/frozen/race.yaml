agents:
  - {id: slot1}
events:
  - {at: 0, do: advertise, agent: slot1}
  - {at: 1, do: fetch, agent: slot1}
  - {at: 2, do: match, agent: slot1, schedd: s1}
  - {at: 3, do: request-claim, agent: slot1, schedd: s1}
  - {at: 10, do: exit, agent: slot1}
