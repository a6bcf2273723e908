"""What tests and screens return, and how it prints."""
