"""Keys, the entries that they name, and the workers that compute what is missing."""
