"""What `rightsize`'s advice does to the bill and to the nodes, on a simulated autoscaled pool.

The advice comes from days 1 to 3 under the default scheduler. It is applied, the pool has day 4 to settle,
and days 5 to 7 are measured. `cases` lists what is compared, and `playing` runs one seed of it.
"""
