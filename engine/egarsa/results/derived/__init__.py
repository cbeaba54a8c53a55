"""The layers that follow from a file's facts. What is unknown stays null, and is never Low."""
