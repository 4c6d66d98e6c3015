"""Device code. The user's compiler builds the object, and a side run of clang supplies the IR."""
