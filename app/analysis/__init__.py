"""The science: values in, frozen values out, with no I/O, clock or settings."""
