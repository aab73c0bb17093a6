"""Each planner reads a cluster and returns a plan that has passed the plan checker."""
