"""Reading and writing files. Importing most of this needs the `cli` extra."""
