"""What pods and nodes use, and what a new pod will use. It does no I/O, and has no clock or lock.

Each figure has one name throughout the code:

    requests      What a pod asks for. Defaulted requests have stand-ins for those that it leaves out.
    latest use    What the newest sample says.
    demand        What a workload's pods have been seen to use, or until then, their defaulted requests.
    guess         What a new pod of an unlearned workload counts for, at least, in the projection.
    typical use   A pod's smoothed use, or its demand where that is not known. 0 if it runs no container.
    peak use      The most that it may be using now.
    known use     Peak use as far as it was measured or learned. Requests alone count for nothing.
    load          Typical use blended with requests. The projection is made of this.
"""
