"""The measurements: their axes, their bad values, and how two estimates are compared."""
