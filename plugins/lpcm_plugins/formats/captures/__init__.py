"""Network captures: pcap and pcapng. They hold no scans, only packets.

walk        finds the record of each captured frame
datagrams   tells which flow a frame belongs to, and joins the fragments of a datagram
capture     is the format plugin
mending     makes a valid capture of what is left after damage
"""
