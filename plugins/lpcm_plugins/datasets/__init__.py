"""Where public data sets keep their stamps, poses and labels. Many other folders copy their ways."""
