"""What a debate is about: documents and code trees, read as people save them and then frozen."""
