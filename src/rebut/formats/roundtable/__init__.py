"""Any number of seats speak free text, in a fixed order."""
