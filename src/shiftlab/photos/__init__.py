"""`shiftlab adapt` and `shiftlab stats`: one model, some methods, and a user's folder."""
