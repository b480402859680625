"""`plimsoll plan`: will these replicas fit, and where?"""
