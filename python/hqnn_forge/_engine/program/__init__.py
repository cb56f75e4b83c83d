"""Gates, channels and observables as plain data, for any simulator."""
