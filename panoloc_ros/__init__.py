"""The ROS 2 nodes: thin shells over panoloc_core."""
