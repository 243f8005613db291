"""The files that scans came from, kept so that they come back as they were (spec/originals.md).

    file  =  extents that a format claims  +  the remainder, as it is

A format only points at bytes. `splitting` checks each claim and turns the file into recipes, and `joining` follows
them. So whatever a format does not understand stays in the remainder, and a wrong claim costs bytes but loses none.
`catalogue` lists each file with its hash. `spelling` and `patches` serve files whose points are not their bytes.
"""
