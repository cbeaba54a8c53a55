"""Reading and writing: HTTP, images, spreadsheets, JSON Lines and hashes."""
