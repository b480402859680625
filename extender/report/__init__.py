"""`plimsoll report`: what would Plimsoll do for this cluster?"""
