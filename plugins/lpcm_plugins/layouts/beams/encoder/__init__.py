"""From a scan's points to a part's integers. A decoder is told the results, so none of these searches is in the format.

part         takes the steps below, and writes the streams with `head`, `order`, `no_returns` and `decimals`
measuring    finds what the sensor measured: `moved` undoes the motion, which `tracking` finds from `constraints`
locating     gives each point its laser, and its range and azimuth on that laser's cone
firings      gives it its column, and `cells` its layer
quantising   rounds all that to integers, within the bound
"""
