"""Child processes for the heavy libraries, so that the caller never imports them."""
