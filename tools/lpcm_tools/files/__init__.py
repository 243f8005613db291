"""Users' files and folders, on their way into an LPCM file and out of it."""
