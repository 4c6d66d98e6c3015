"""Device code. The user's compiler builds the object, and we keep the PTX that it made."""
