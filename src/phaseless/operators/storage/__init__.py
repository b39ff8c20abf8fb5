"""Matrices that lie elsewhere: on a disk, on a cluster's workers, or on a device."""
