"""`System` and its parts: what an equation is, apart from how it is solved."""
