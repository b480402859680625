"""`plimsoll split`: dividing a job over priced pools."""
