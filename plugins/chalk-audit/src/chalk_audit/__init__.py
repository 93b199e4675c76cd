"""`chalk audit`. A plugin that adds cheats uses `chalk_audit.sdk`."""
