"""Typed loops that run without the GIL, on arrays that the caller has checked."""
