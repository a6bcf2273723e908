"""What a test may shuffle. Each way to restrict the permutations has a module here."""
