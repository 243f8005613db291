"""From one scan to a calibration. No sensor is known by name: all is found from the points.

`sensor` takes these steps, and each may fail at no cost but bytes:

    grouping    which points share a laser: it tries the `guesses`, and keeps the one whose `cones` are sharpest;
                `mounts` first finds the sensor, if the cloud is in another frame
    lattices    the steps of `azimuths` and of `ranges`, both found by `coherence`; and `polishing` on them
    rounding    where the driver rounded to float32
    pattern     how the points line up in firings, and in which `sequence` of lasers

Points are (3, N) metres. `rows` gives each point's laser, or -1. A *radius* is a distance from the sensor's axis.
"""
