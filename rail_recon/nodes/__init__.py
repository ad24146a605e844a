"""The ROS 2 nodes, each a thin adapter around one stage. Nothing outside this package imports ROS."""
