"""Reading and writing files. Importing any of this needs the `cli` extra."""
