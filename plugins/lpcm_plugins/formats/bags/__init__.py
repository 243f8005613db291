"""ROS 1 bags, ROS 2 SQLite bags and MCAP, with no ROS installed."""
