"""An LPCM decoder written from spec/*.md alone. Each module names the page and the sections that it follows."""
