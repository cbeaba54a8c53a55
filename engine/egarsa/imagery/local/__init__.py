"""The user's own imagery: folders and tables of photos, and video with its track."""
