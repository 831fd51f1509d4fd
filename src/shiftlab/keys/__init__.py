"""Keys: digests of everything that decides a piece of work, its code and libraries included."""
