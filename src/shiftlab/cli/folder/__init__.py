"""`shiftlab adapt` and `shiftlab stats`: one method, one model, and a user's folder."""
