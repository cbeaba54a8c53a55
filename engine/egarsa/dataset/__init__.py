"""Training and test records: reading, splitting, describing and downloading them."""
