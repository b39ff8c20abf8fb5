"""Ptychography by steps on a few frames at a time: its start, its steps and its calibration."""
