"""An eye over time: its history, its alerts and its place on the worklist."""
