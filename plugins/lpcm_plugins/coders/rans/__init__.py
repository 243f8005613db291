"""The `rans` coder: its `states`, which do the arithmetic, and the frequency `tables` that it stores."""
