"""The sigmeta command, and the frame that workflow scripts run in."""
