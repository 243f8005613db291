"""From a scan to a frame and back: parts, planes, corrections and fields."""
