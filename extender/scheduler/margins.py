"""The safety margins that decide how full a pool may run, each with its reason.

Shares are from 0 to 1, and points are percentage points of a node.
"""

MOST_REQUESTED = 0.95
"""The share of the remaining nodes that requests may fill, when spare nodes are counted at one moment.

Pods do not fit together perfectly, so the last room on a node cannot be counted on.
"""

MOST_REQUESTED_AT_PEAK = 0.9
"""The share of the remaining nodes that requests may fill at the busiest time of a history.

Free room is scattered over the nodes, and each surge pod of a rollout needs its room on one node. With 95% of
a pool requested at its busiest, large pods were left Pending in one simulated week of ten.
"""

FLOOR_TARGET = 0.74
"""The default utilization at which a floor keeps its pool.

With a higher target, Karpenter still evicts half as many pods as with no floor. With a much lower one,
`shrink` saves next to nothing.
"""

SIZE_RANGE_ABOVE = 0.1
"""The share by which a real pool may stay larger than `rightsize` estimates.

Under Cluster Autoscaler, on 20 nodes, `shrink` ended between 1% below and 10% above the estimate.
"""

DESTINATION_MARGIN_POINTS = 5
"""How far under the ceiling a node must stay when `rebalance` moves a pod to it.

Use varies, so a node that is filled right to the ceiling would soon need relief itself.
"""

RISE_MARGIN = 1.5
"""How many times each rise above a node's mean use counts, when a backtest removes nodes.

Placement varies between rollouts, and the backtest plays only one of them.
"""

PEAK_MARGIN_POINTS = 5
"""How far a real week's peak may be above the backtest's, for a node near the ceiling.

The scheduler avoids such a node, so its peak varies less than that of a less loaded one.
"""

PEAK_RANGE_BELOW_POINTS = 10
"""How far a real week's peak may be below that of the backtest without `RISE_MARGIN`."""

PEAK_RANGE_ABOVE_POINTS = 8
"""How far a real week's peak may be above that of the backtest with `RISE_MARGIN`, far from the ceiling."""
